"""The instruments that the daemon can run."""
