"""The kinds of service that an alert can be sent to."""
