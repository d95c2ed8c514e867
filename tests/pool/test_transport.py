import asyncio
import datetime
import gzip
import ipaddress
import socket
import ssl
import threading
from contextlib import asynccontextmanager

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from asynceval.core.errors import UsageError, VideoError
from asynceval.core.reply import Action, Cause
from asynceval.core.request import Image, Request
from asynceval.pool import Pools
from asynceval.pool.body import CHUNK_BYTES
from asynceval.pool.network import proxy_for
from asynceval.pool.redaction import Redactor
from asynceval.pool.transport import TimeLimit, Transport
from asynceval.providers.base import HttpRequest
from tests.pool.support import Log, MemoryBlob, provider

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
PROXY = "http://127.0.0.1:3128"


@asynccontextmanager
async def serving(behave, tls=None):
    """`await behave(reader, writer)` runs once a request's head is read. Yields the URL and the heads."""
    heads, connections = [], []

    async def connected(reader, writer):
        connections.append(asyncio.current_task())
        try:
            heads.append((await reader.readuntil(b"\r\n\r\n")).decode().lower())
            await behave(reader, writer)
        except (OSError, EOFError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(connected, "127.0.0.1", 0, ssl=tls) as server:
        yield f"http{'s' if tls else ''}://127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections)


def answering(data, then_hang=True):
    async def behave(reader, writer):
        writer.write(data)
        if then_hang:
            await reader.read()

    return behave


async def exchange(url, body=(), seconds=10, environ=None, headers=None, **options):
    transport = Transport(environ or {}, Redactor())
    try:
        return await transport.exchange(
            HttpRequest("POST", url, headers or {}, body), TimeLimit(seconds, "--timeout"), **options
        )
    finally:
        await transport.close()


async def reset(reader, writer):
    writer.transport.abort()


async def drip(reader, writer):
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
    while not writer.is_closing():
        writer.write(b" ")
        await asyncio.sleep(0.01)


async def test_a_body_streams_in_chunks_read_off_the_loop():
    reads, received, sent = [], [], []

    class Watched(MemoryBlob):
        def read(self, start=0, stop=None):
            reads.append((threading.current_thread(), stop - start))
            return super().read(start, stop)

    data = bytes(range(251)) * 9000
    expected = b"<" + data + b"|small>"

    async def behave(reader, writer):
        received.append(await reader.readexactly(len(expected)))
        writer.write(OK)

    body = [b"<", Watched(data), b"|", Watched(b""), Watched(b"small"), b">"]
    async with serving(behave) as (url, heads):
        assert (await exchange(url, body, on_sent=lambda: sent.append(True))).body == b"{}"
    assert (received, sent) == ([expected], [True])
    assert f"content-length: {len(expected)}\r\n" in heads[0]
    assert "chunked" not in heads[0]
    assert all(thread is not threading.current_thread() and size <= CHUNK_BYTES for thread, size in reads)


@pytest.mark.parametrize(
    ("behave", "cause"),
    [
        (reset, Cause.NETWORK),
        (answering(OK[:-1], then_hang=False), Cause.NETWORK),
        (answering(b"not http at all\r\n\r\n"), Cause.NETWORK),
        (answering(b""), Cause.TIMEOUT),
        (drip, Cause.TIMEOUT),
    ],
    ids=["reset", "cut", "garbage", "hang", "drip"],
)
async def test_a_fault_after_sending_may_have_been_billed(behave, cause):
    async with serving(behave) as (url, _):
        failure = await exchange(f"{url}/?upload_id=secret", seconds=0.5 if cause is Cause.TIMEOUT else 10)
    assert (failure.action, failure.cause, failure.maybe_billed) == (Action.RETRY, cause, True)
    assert "secret" not in failure.message


async def test_a_refused_connection_was_not_billed():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failure = await exchange(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert (failure.action, failure.maybe_billed) == (Action.RETRY, False)
    assert "Cannot connect to http://127.0.0.1" in failure.message


@pytest.mark.parametrize("behave", [reset, lambda *_: asyncio.sleep(60)], ids=["reset", "stalled"])
async def test_a_body_that_never_left_whole_was_not_billed(behave):
    async with serving(behave) as (url, _):
        failure = await exchange(url, [MemoryBlob(bytes(2**20))] * 200, seconds=0.5)
    assert (failure.action, failure.maybe_billed) == (Action.RETRY, False)


async def test_a_cut_off_error_page_keeps_its_status():
    page = b"HTTP/1.1 503 Busy\r\nContent-Length: 99\r\n\r\n<html>"
    async with serving(answering(page, then_hang=False)) as (url, _):
        assert (await exchange(url)).status == 503


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99999999999\r\n\r\n",
        b"Connection: close\r\n\r\n" + bytes(2**21),
        b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(2**21)),
    ],
    ids=["announced", "endless", "compressed"],
)
async def test_an_oversized_reply_is_refused_without_waiting_for_its_end(rest):
    async with serving(answering(b"HTTP/1.1 200 OK\r\n" + rest)) as (url, _):
        failure = await exchange(url, max_bytes=2**20)
    assert (failure.action, failure.cause, failure.maybe_billed) == (Action.FAIL, Cause.TOO_LARGE, True)
    assert "1 MB" in failure.message


async def test_a_redirect_is_not_followed():
    async with serving(answering(OK)) as (elsewhere, heads_elsewhere):
        moved = f"HTTP/1.1 307 Moved\r\nLocation: {elsewhere}/v2?key=secret\r\nContent-Length: 0\r\n\r\n"
        async with serving(answering(moved.encode())) as (url, _):
            failure = await exchange(url)
    assert not heads_elsewhere
    assert failure.action is Action.STOP
    assert f"{elsewhere}/v2." in failure.message


async def test_a_header_that_cannot_be_sent_stops_the_run():
    async with serving(answering(OK)) as (url, heads):
        failure = await exchange(url, headers={"x-key": "two\nlines"})
    assert (failure.action, failure.maybe_billed, heads) == (Action.STOP, False, [])


@pytest.mark.parametrize("damage", ["gone", "short"])
async def test_damaged_media_ends_the_attempt_unbilled_and_raises(tmp_path, damage):
    class Damaged(MemoryBlob):
        def read(self, start=0, stop=None):
            if damage == "gone":
                raise VideoError("The frames are gone.")
            return b""

    log, request = Log(), Request([Image(base64=Damaged(b"AAAA"), width=64, height=64, time=0)])
    async with serving(answering(b"")) as (url, _), Pools(tmp_path, print) as pools:
        with pytest.raises(VideoError):
            await pools.pool(provider(base_url=url)).ask(request, log)
    assert [(each.cause, each.maybe_billed) for each in log.results] == [(Cause.VIDEO, False)]


async def test_requests_go_through_the_proxy_with_its_password():
    async with serving(answering(OK)) as (proxy, heads):
        environ = {"HTTP_PROXY": proxy.replace("//", "//me:pass@")}
        assert (await exchange("http://model.invalid/v1", environ=environ)).status == 200
    assert heads[0].startswith("post http://model.invalid/v1 ")
    assert "proxy-authorization: basic" in heads[0]


async def test_a_proxy_that_refuses_the_tunnel_stops_the_run_and_never_sees_the_key():
    async with serving(answering(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")) as (proxy, heads):
        environ = {"https_proxy": proxy.replace("//", "//me:secret@")}
        failure = await exchange("https://model.invalid", environ=environ, headers={"x-key": "secret"})
    assert heads[0].startswith("connect model.invalid:443 ")
    assert failure.action is Action.STOP
    assert "secret" not in failure.message + heads[0]


@pytest.mark.parametrize(
    ("url", "environ", "expected"),
    [
        ("https://a.invalid", {"HTTPS_PROXY": PROXY}, PROXY),
        ("https://a.invalid", {"HTTP_PROXY": PROXY}, None),
        ("https://a.invalid", {"ALL_PROXY": "127.0.0.1:3128"}, PROXY),
        ("https://b.a.invalid", {"ALL_PROXY": PROXY, "NO_PROXY": "x, .A.invalid"}, None),
        ("https://ba.invalid", {"ALL_PROXY": PROXY, "NO_PROXY": "a.invalid"}, PROXY),
        ("https://a.invalid:8", {"ALL_PROXY": PROXY, "no_proxy": "a.invalid:8"}, None),
        ("https://a.invalid", {"ALL_PROXY": PROXY, "NO_PROXY": "*"}, None),
        ("http://192.0.2.7", {"ALL_PROXY": PROXY, "NO_PROXY": "192.0.2.0/24"}, None),
        ("http://localhost:8000", {"ALL_PROXY": "socks5://127.0.0.1"}, None),
        ("http://[::1]:8000", {"ALL_PROXY": PROXY}, None),
    ],
)
def test_which_proxy_applies(url, environ, expected):
    assert proxy_for(url, environ) == expected


def test_a_socks_proxy_is_refused_by_name():
    with pytest.raises(UsageError, match="ALL_PROXY"):
        proxy_for("https://a.invalid", {"ALL_PROXY": "socks5://127.0.0.1:1080"})


def self_signed(path):
    key, today = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, today - day, today + day)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    bundle = tmp_path / "own.pem"
    async with serving(answering(OK), self_signed(bundle)) as (url, _):
        untrusted = await exchange(url)
        trusted = await exchange(url, environ={"REQUESTS_CA_BUNDLE": str(bundle)})
        with pytest.raises(UsageError, match="SSL_CERT_FILE names"):
            await exchange(url, environ={"SSL_CERT_FILE": str(tmp_path / "missing.pem")})
    assert (untrusted.action, trusted.status) == (Action.STOP, 200)
    assert "SSL_CERT_FILE" in untrusted.message
