from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    from benchmarks.report_size import chromium

    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def expect():
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    return expect


@pytest.fixture
def visit(browser):
    """Opens a file offline, or a viewer. The test fails if the page logs an error or asks another site."""
    problems, pages = [], []

    def open_page(place, state="", **options):
        url = place.as_uri() if isinstance(place, Path) else place
        pages.append(page := browser.new_page(offline=isinstance(place, Path), **options))
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda asked: asked.url.startswith(("data:", url)) or problems.append(asked.url))
        page.goto(f"{url}#{state}")
        page.locator(".question, #questions[hidden]").first.wait_for(state="attached")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
