"""Posts the alert's JSON."""

import hmac
from urllib.parse import urlsplit

import aiohttp

from streamsr.alerts.targets.target import TIMEOUT_S, DeliveryError, DrawPicture, Target, cause_of
from streamsr.core.redact import origin
from streamsr.events import Message, encode

_FINAL = 400, 413, 415, 422


class Webhook(Target):
    def __init__(self, url: str, secret: str | None) -> None:
        self.label, self._url, self._secret = origin(url), url, secret
        parts = urlsplit(url)
        self.address = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)

    async def send(self, alert: Message, picture: DrawPicture) -> None:
        body = encode(alert).encode()
        headers = {"Content-Type": "application/json", "Idempotency-Key": alert["key"]}
        if self._secret:
            signature = hmac.new(self._secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
            headers["X-Streamsr-Signature"] = f"sha256={signature}"
        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_S)) as session,
                session.post(self._url, data=body, headers=headers, allow_redirects=False) as response,
            ):
                status = response.status
        except aiohttp.ServerDisconnectedError:
            raise DeliveryError("it hung up") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise DeliveryError(cause_of(error)) from None
        if status // 100 != 2:
            hint = "; give the URL that it redirects to" if status // 100 == 3 else ""
            raise DeliveryError(f"it answered {status}{hint}", final=status in _FINAL)
