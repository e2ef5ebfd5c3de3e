"""Arrays in, arrays out. No devices, sockets or files."""
