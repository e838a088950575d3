"""The process that reads one source, which is a camera or a file."""
