"""What outlives a process: the wire format, commands, the client and file formats."""
