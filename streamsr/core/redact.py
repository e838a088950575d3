"""Makes strings from outside safe to show."""

import re
from urllib.parse import urlsplit

_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)(?P<rest>\S*)", re.IGNORECASE)
_AUTHORITY = re.compile(r"(?:[^/?#]*@)?(?P<host>[\w.*-]+|\[[0-9a-f:.]+\])(?P<port>:\d+)?(?:[/?#][^@]*)?", re.IGNORECASE)
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
"""These are part of the spelling in Indian scripts and in Persian."""


def printable(text: str) -> str:
    """`text` on one line, with control codes and undecodable bytes replaced."""
    return "".join(c if c.isprintable() or c in _JOINERS else "\N{REPLACEMENT CHARACTER}" for c in text)


def origin(url: str) -> str:
    """A URL's scheme, host and port. Cameras keep secrets in the user, the query and the path alike."""
    scheme, _, rest = url.partition("://")
    if not re.fullmatch(r"[\w+.-]*", scheme):
        return "..."
    # An "@" after the host may mean that what looks like the host is the start of a password.
    match = _AUTHORITY.fullmatch(rest)
    return f"{scheme}://{match['host']}{match['port'] or ''}" if match else f"{scheme}://..."


def hides_a_password(url: str) -> bool:
    """In me:12/34@camera, the user's name passes for a host, which must not be contacted."""
    authority = urlsplit(url).netloc
    return ":" in authority and url.count("@") > authority.count("@")


def redact(text: str) -> str:
    """`text` with each URL in it cut down to its origin. Use it on messages that a library wrote."""
    return _URL.sub(lambda match: origin(match[0]), text)
