"""Publishes events over ZeroMQ, and receives them as a client."""
