"""The addresses that the daemon binds."""

import ipaddress
import re
from contextlib import suppress


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def split_address(address: str) -> tuple[str, int]:
    """`HOST:PORT` or `[IPV6]:PORT` as its two parts."""
    match = re.fullmatch(r"([\w.*-]+|\[[0-9a-fA-F:.]+\]):([0-9]{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError("expected HOST:PORT, with a port up to 65535")
    return match[1].strip("[]"), int(match[2])


def check_endpoint(endpoint: str) -> str:
    scheme, _, address = endpoint.partition("://")
    if scheme == "tcp":
        split_address(address)
    elif scheme != "ipc" or not address:
        raise ValueError("expected tcp://HOST:PORT or ipc://PATH")
    return endpoint


def check_address(address: str) -> str:
    split_address(address)
    return address


def check_cluster(address: str) -> str:
    """For a name or for loopback, Ray would guess an address by asking the way to an outside host."""
    with suppress(ValueError):
        host = ipaddress.IPv4Address(split_address(address)[0])
        if not (host.is_loopback or host.is_unspecified):
            return address
    raise ValueError("expected IP:PORT, with an IPv4 address by which the other machines reach this one")
