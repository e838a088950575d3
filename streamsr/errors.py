"""Errors that the user can mend."""


class InputError(Exception):
    """Bad input. Its message is one line that names the cause and holds no secret."""


class SourceError(InputError):
    """A source cannot be opened, or has stopped giving pictures."""


class NotVideoError(SourceError):
    """A file is empty, or of some other kind than video."""
