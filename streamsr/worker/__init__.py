"""The processes that read cameras and files, and how their parents run them."""
