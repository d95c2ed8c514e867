"""What the machine says about reaching a host: proxies, certificate authorities and open files."""

import ipaddress
import socket
import ssl
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from asynceval.core.errors import UsageError

CA_VARIABLES = {
    "SSL_CERT_FILE": "cafile",
    "REQUESTS_CA_BUNDLE": "cafile",
    "CURL_CA_BUNDLE": "cafile",
    "SSL_CERT_DIR": "capath",
}
OPEN_FILES = 8192
OTHER_FILES = 512
"""Left for videos, frames, decoders and run folders; half of a limit that is too low for that."""
KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}
"""Each system has its own names for the seconds before and between probes, and for their count."""


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """Loopback is always direct: through a proxy it would be another machine."""
    target = urlsplit(url)
    host = target.hostname or ""
    exempt = f"localhost,127.0.0.0/8,::1,{environ.get('no_proxy') or environ.get('NO_PROXY', '')}"
    if any(_covers(entry, host, target.port) for entry in exempt.lower().replace(",", " ").split()):
        return None
    for name in (f"{target.scheme}_proxy", f"{target.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY"):
        if proxy := environ.get(name, "").strip():
            return _checked_proxy(name, proxy if "://" in proxy else f"http://{proxy}")
    return None


def _covers(entry: str, host: str, port: int | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    domain = entry.removesuffix(f":{port}").lstrip("*.")
    return entry == "*" or host == domain or host.endswith(f".{domain}")


def _checked_proxy(name: str, proxy: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return proxy
    raise UsageError(
        f"{name} is not the address of an HTTP proxy (SOCKS is not supported). "
        "Write it as http://HOST:PORT, or unset it."
    )


def trusted_authorities(environ: Mapping[str, str]) -> ssl.SSLContext:
    """The system's authorities, and those that the usual variables add."""
    context = ssl.create_default_context()
    for name, kind in CA_VARIABLES.items():
        if path := environ.get(name):
            try:
                context.load_verify_locations(**{kind: path})
            except OSError as error:
                raise UsageError(
                    f"{name} names {path}, which cannot be read as certificates ({error.strerror}). "
                    "Point it at a PEM file, or unset it."
                ) from error
    return context


def kept_alive_socket(address: tuple[Any, ...]) -> socket.socket:
    """Routers forget a connection that is silent for minutes, and the reply then never arrives."""
    connection = socket.socket(*address[:3])
    with suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in KEEP_ALIVE.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection


def allow_many_sockets() -> int:
    """Returns how many may be open. Each request in flight holds one, and the usual soft limit is low."""
    if sys.platform == "win32":
        return OPEN_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return sys.maxsize if soft == resource.RLIM_INFINITY else soft - min(OTHER_FILES, soft // 2)
