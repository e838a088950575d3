"""Which certificates a camera is trusted by."""

import os
import socket
import ssl
from typing import Any, NamedTuple, cast


class Pin(NamedTuple):
    """A pin is a server's own certificate, found in its `ca_file`. It proves the server, whichever host it names."""

    certificate: bytes
    name: str
    """A host that the certificate names, for FFmpeg to expect."""


def system_bundle() -> str | None:
    """Returns the system's file of trusted certificates. PyAV's wheel looks only where its build machine had one."""
    paths = ssl.get_default_verify_paths()
    in_folder = os.path.join(paths.capath or "/etc/ssl/certs", "ca-certificates.crt")  # Ubuntu 22.04 has only this.
    return paths.cafile or (in_folder if os.path.isfile(in_folder) else None)


def client_context(ca_file: str | None, pin: Pin | None = None) -> ssl.SSLContext:
    """Returns a context that trusts only the pin, or else the file, or else the system's certificates."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A pinned certificate need not be self-signed.
    context.set_ciphers("DEFAULT")  # Many cameras have none of Python's shorter list.
    if pin:
        context.check_hostname = False
        context.load_verify_locations(cadata=pin.certificate)
    elif ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    return context


def find_pin(host: str, port: int, ca_file: str, timeout_s: float) -> Pin | None:
    """Shakes hands with the server to see whether its certificate is in the file. It sends nothing else."""
    try:
        context = client_context(ca_file)
        context.check_hostname = False
        with (
            socket.create_connection((host, port), timeout_s) as plain,
            context.wrap_socket(plain, server_hostname=host) as secure,
        ):
            certificate, fields = secure.getpeercert(binary_form=True), cast(dict[str, Any], secure.getpeercert())
        with open(ca_file, encoding="ascii", errors="ignore") as file:
            trusted = "".join(file.read().split())
    except (OSError, ValueError):  # The real connection will meet the same fault, and explain it.
        return None
    if not certificate or "".join(ssl.DER_cert_to_PEM_cert(certificate).split()) not in trusted:
        return None
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for part in fields["subject"] for kind, name in part if kind == "commonName"]
    return Pin(certificate, names[0].replace("*", "any") if names else host)
