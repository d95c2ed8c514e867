import socket

import pytest

from tests.providers.support import Recorder


@pytest.fixture
async def server():
    async with Recorder() as recorder:
        yield recorder


@pytest.fixture
def only_loopback(monkeypatch):
    """Whatever a cloud's library might try, it can look up no other address."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", f"{host} was looked up"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
