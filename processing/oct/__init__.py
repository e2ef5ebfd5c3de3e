"""From spectra to A-lines."""
