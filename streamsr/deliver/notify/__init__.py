"""Gets each alert to its targets."""
