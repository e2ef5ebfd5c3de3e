"""The operator's screen: a web server on loopback that is an ordinary client of the daemon."""
