"""Refuses requests that lack the token, if there is one, and all requests from other sites' pages."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # What has been forgotten must not stay in a browser.
}


def guard(token: Callable[[], str | None]) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers, wanted = request.headers, token()
        host = headers.get("Host", "localhost")
        # Another site can point its own name at this machine, but cannot then know the token.
        if not wanted and not _is_address_or_localhost(host):
            raise web.HTTPForbidden(text="use localhost or an IP address, or give the daemon keys")
        foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_navigation = request.path == "/" and headers.get("Sec-Fetch-Dest") == "document"
        if headers.get("Origin", f"://{host}").partition("://")[2] != host or (foreign and not is_navigation):
            raise web.HTTPForbidden(text="other sites may not use this")
        if wanted and not hmac.compare_digest(_token_in(headers.get("Authorization", "")), wanted.encode()):
            raise web.HTTPUnauthorized(
                headers={"WWW-Authenticate": 'Basic realm="streamsr: the token is the password"'}
            )
        return await handler(request)

    return check


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _is_address_or_localhost(host: str) -> bool:
    name = re.sub(r":\d+$", "", host).strip("[]").lower()
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name == "localhost"


def _token_in(authorization: str) -> bytes:
    """Returns the token in an `Authorization` header. A browser gives it as a password."""
    scheme, _, credentials = authorization.partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":
            return base64.b64decode(credentials).partition(b":")[2]
        if scheme.lower() == "bearer":
            return credentials.encode("ascii")
    return b""
