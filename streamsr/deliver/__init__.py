"""Events to the journal and to ZeroMQ, and from there to a subscriber."""
