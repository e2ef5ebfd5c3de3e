"""Processing and exporting files, without a daemon."""
