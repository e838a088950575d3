"""Posts an alert's JSON over HTTP."""

import base64
import hmac
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from urllib.parse import unquote_to_bytes, urlsplit

import aiohttp

from streamsr.alerts.targets.target import TIMEOUT_S, DeliveryError, Notification, Target, cause_of
from streamsr.core.redact import origin
from streamsr.events import encode

MAX_RETRY_AFTER_S = 3600.0
_FINAL = 400, 413, 415, 422


class Webhook(Target):
    """A webhook is an HTTP URL that takes each alert as a POST."""

    def __init__(self, url: str, secret: str | None) -> None:
        parts = urlsplit(url)
        self.label, self._secret = origin(url), secret
        self.address = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        login, _, host = parts.netloc.rpartition("@")
        self._url, self._headers = parts._replace(netloc=host).geturl(), {"Content-Type": "application/json"}
        if login:  # aiohttp would encode it as Latin-1, which lacks most characters. RFC 7617 names UTF-8.
            user, _, password = login.encode(errors="surrogateescape").partition(b":")
            credentials = base64.b64encode(unquote_to_bytes(user + b":" + password))
            self._headers["Authorization"] = f"Basic {credentials.decode()}"

    async def send(self, notification: Notification) -> None:
        jpeg = await notification.wanted_picture()
        body = encode(notification.alert | ({"picture": base64.b64encode(jpeg).decode()} if jpeg else {})).encode()
        headers = self._headers | {"Idempotency-Key": notification.alert["key"]}
        if self._secret:
            signature = hmac.new(self._secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
            headers["X-Streamsr-Signature"] = f"sha256={signature}"
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as session,
                session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status, wait_s = response.status, retry_after_s(response.headers)
        except aiohttp.ServerDisconnectedError:
            raise DeliveryError("it hung up") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(cause_of(error)) from None
        if status // 100 != 2:
            hint = "; give the URL that it redirects to" if status // 100 == 3 else ""
            raise DeliveryError(f"it answered {status}{hint}", status in _FINAL and not wait_s, wait_s)


def retry_after_s(headers: Mapping[str, str]) -> float:
    """`Retry-After` is seconds or a date. A date is compared with the server's own clock, if it gives that."""
    asked = headers.get("Retry-After", "").strip()
    try:
        if until := parsedate_tz(asked):
            now = parsedate_tz(headers.get("Date", ""))
            wait_s = mktime_tz(until) - (mktime_tz(now) if now else time.time())
        else:
            wait_s = int(asked)
    except (ValueError, OverflowError):
        return 0.0
    return min(max(0.0, wait_s), MAX_RETRY_AFTER_S)
