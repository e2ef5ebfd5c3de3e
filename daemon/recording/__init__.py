"""Recording of live runs."""
