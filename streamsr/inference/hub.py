"""Fetches a file from the Hugging Face hub, or from the mirror that `HF_ENDPOINT` names."""

import io
import logging
import os
from typing import Any

import httpx2
from huggingface_hub import hf_hub_url
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.file_download import http_get

from streamsr.core.redact import hides_a_password, origin, printable, redact
from streamsr.errors import InputError

MAX_FILE_BYTES = 100_000_000


class _BoundedBuffer(io.BytesIO):
    """This buffer refuses more than `MAX_FILE_BYTES`, counting those of a transfer that had to start again."""

    _received = 0

    def write(self, chunk: Any, /) -> int:
        self._received += len(chunk)
        if self._received > MAX_FILE_BYTES:
            raise OSError("it is too large to be the model")
        return super().write(chunk)


def fetch(repository: str, revision: str, name: str) -> bytes:
    """Returns the file's content. A broken transfer is resumed, and a terminal shows its progress."""
    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    # The client's warnings hold whole URLs, and a mirror's URL may hold a password.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)
    try:
        if hides_a_password(hub):
            raise ValueError
        # Unlike hf_hub_download, this sends no token, keeps no cache, never turns to the Xet service, and works with
        # a mirror that is a plain web server.
        content = _BoundedBuffer()
        http_get(hf_hub_url(repository, name, revision=revision, endpoint=hub), content, displayed_filename=name)
        return content.getvalue()
    except HfHubHTTPError as error:
        cause = f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    except (ValueError, httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        cause = "HF_ENDPOINT, or the proxy's address, is not a valid URL"
    except (OSError, httpx2.HTTPError, ImportError) as error:  # A SOCKS proxy needs a package that may be missing.
        cause = redact(str(error))
    raise InputError(f"cannot download {name} from {origin(hub)}: {printable(cause)}")
