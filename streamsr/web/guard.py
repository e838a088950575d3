"""Refuses requests from other sites' pages, those that lack the token if there is one, and changes by strangers."""

import asyncio
import base64
import hmac
import ipaddress
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from streamsr.core.redact import printable
from streamsr.errors import InputError
from streamsr.transport.keys import SECRET_FILE, owner_secret

SECRET_HEADER = "X-Streamsr-Secret"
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


def guard(token: Callable[[], str | None], data_dir: Path) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers, wanted = request.headers, token()
        # Another site can point its own name at this machine, but cannot then know the token.
        if not wanted and not _is_address_or_localhost(headers.get("Host", "localhost")):
            raise web.HTTPForbidden(text="use localhost or an IP address, or give the daemon keys")
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="other sites may not use this")
        if wanted and not hmac.compare_digest(_token_in(headers.get("Authorization", "")), wanted.encode()):
            # The page explains a changed token itself. `Basic` would make the browser ask at each of its requests.
            scheme = "Bearer" if "X-Requested-With" in headers else "Basic"
            challenge = {"WWW-Authenticate": f'{scheme} realm="streamsr: the token is the password"'}
            raise web.HTTPUnauthorized(headers=challenge, text="give the token that is in http.token")
        if request.method not in ("GET", "HEAD"):
            await _require_secret(headers.get(SECRET_HEADER, ""), data_dir)
        return await handler(request)

    return check


async def _require_secret(given: str, data_dir: Path) -> None:
    """Any user of this machine can reach loopback, and the token is only for reading."""
    path = printable(os.path.abspath(data_dir / SECRET_FILE))  # noqa: ASYNC240
    try:
        secret = await asyncio.to_thread(owner_secret, data_dir)
    except (OSError, InputError):
        raise web.HTTPServiceUnavailable(text=f"{path} cannot be read or made") from None
    if not hmac.compare_digest(given.strip().encode(errors="replace"), secret.encode()):
        raise web.HTTPForbidden(text=f"a change needs the header {SECRET_HEADER}, with the secret in {path}")


def _is_from_another_site(request: web.Request) -> bool:
    """The browser's own verdict comes first, since a proxy may have changed `Host`. A link may be followed."""
    headers, host = request.headers, request.headers.get("Host", "localhost")
    if (site := headers.get("Sec-Fetch-Site")) is None:
        return headers.get("Origin", f"://{host}").partition("://")[2] != host
    is_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
    return site not in ("none", "same-origin") and not is_link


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
