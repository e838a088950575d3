"""Runs the cameras on many machines. Ray places them, and their reports come straight to the daemon."""
