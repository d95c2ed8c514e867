"""One request to a model, from its first byte to its last."""

import asyncio

from aiohttp import web

from asynceval.simulator import transport
from asynceval.simulator.exchange import Prompt, Rejection
from asynceval.simulator.host import Host
from asynceval.simulator.ledger import Entry
from asynceval.simulator.protocols.base import Protocol, json_object

_READ_IN_A_THREAD_FROM = 500_000


async def generate(host: Host, protocol: Protocol, request: web.Request) -> web.StreamResponse:
    data = await request.read()
    ledger = host.ledger
    entry = ledger.open(host.now(), protocol.name, protocol.key(request.headers))
    ledger.in_flight += 1
    ledger.peak_in_flight = max(ledger.peak_in_flight, ledger.in_flight)
    try:
        return await _serve(host, protocol, request, data, entry)
    except Rejection as rejection:
        entry.error = "outage" if rejection.code == "outage" else rejection.reason
        if not host.settings(entry.model).retry_hints:
            rejection.retry_after = None
        metered = rejection.reason in ("rate", "over_quota") and not entry.fault
        headers = _headers(host, protocol, request, entry, metered=metered)
        response = transport.error_response(protocol, rejection, headers)
        entry.status = response.status
        return response
    finally:
        ledger.in_flight -= 1


async def _serve(
    host: Host, protocol: Protocol, request: web.Request, data: bytes, entry: Entry
) -> web.StreamResponse:
    def read() -> Prompt:
        return protocol.read(json_object(data), request.headers, request.match_info.get("model"))

    key = protocol.key(request.headers)
    try:
        prompt = read() if len(data) < _READ_IN_A_THREAD_FROM else await asyncio.to_thread(read)
    except Rejection:
        host.check_access(key)
        raise
    attempt = host.receive(entry, prompt)
    host.check_access(key, prompt.model)
    settings = host.settings(prompt.model)
    fault = transport.draw_fault(settings, prompt.model, prompt.digest, attempt)
    if fault and fault not in transport.BILLED_FAULTS:
        entry.fault = fault
        if rejection := transport.fault_rejection(fault):
            raise rejection
        if fault == "reset":
            return transport.reset(request)
        entry.status = 502
        return transport.gateway_page()

    latency = host.latency(prompt, attempt)
    due = host.now() + latency
    usage = host.admit(protocol, key, prompt, len(data), latency)
    # As at a real host, the headers tell of the moment of admission, and are stale on arrival.
    headers = _headers(host, protocol, request, entry, metered=True)
    body = protocol.reply(await host.answer(protocol, key, prompt, usage, entry, attempt))
    entry.fault = fault
    if latency:
        await asyncio.sleep(due - host.now())
    entry.status = None if fault == "hang" else 200
    if fault:
        return await transport.spoil(request, body, fault, settings.hang_seconds)
    response = transport.json_response(body, headers=headers)
    entry.delivered = await transport.deliver(request, response)
    return response


def _headers(
    host: Host, protocol: Protocol, request: web.Request, entry: Entry, *, metered: bool
) -> dict[str, str]:
    headers = {protocol.id_header: f"req_sim{entry.number:08d}"} if protocol.id_header else {}
    if metered and host.settings(entry.model).rate_headers:
        account = host.account(protocol.key(request.headers), entry.model)
        headers |= protocol.rate_headers(account.gauges(host.now()))
    return headers
