"""The manual's table of providers, from the code. `python -m tests.providers.manual` rewrites it."""

import re

from asynceval.core.plugins import registered
from tests.conftest import ROOT
from tests.providers.support import provider

PAGE = ROOT / "docs" / "providers.md"
BUILT_IN = [name for name, point in registered("provider").items() if point.module.startswith("asynceval.")]


def row(name):
    ours = provider(f"{name}/m")
    limits = ours.limits(1)
    takes = [
        limits.images and f"{limits.images:,} images",
        limits.request_bytes and f"{limits.request_bytes / 1e6:g} MB",
        ours.takes_video and "video",
        ours.batches and "batches",
    ]
    keys = ", ".join(f"`{key}`" for key in ours.key_envs) + " (optional)" * (not ours.key_required)
    return f"| `{name}` | {keys} | `{ours.base_url_env}` | {', '.join(filter(None, takes))} |\n"


def current():
    rows = "".join(map(row, BUILT_IN))
    page, found = re.subn(
        r"(\| Provider \| Key \|.*\n.*\n)(\|.*\n)*",
        lambda head: head[1] + rows,
        PAGE.read_text(encoding="utf-8"),
    )
    assert found == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(current(), encoding="utf-8")
