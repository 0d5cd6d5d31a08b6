"""The commands, one to a file. Each is also a function for a notebook."""
