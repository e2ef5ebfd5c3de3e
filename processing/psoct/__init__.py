"""Jones-matrix OCT."""
