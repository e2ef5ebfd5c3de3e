"""Processing and export of files."""
