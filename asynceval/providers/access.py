"""Finding an endpoint's address and key in the settings and the environment."""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from asynceval.core.errors import UsageError
from asynceval.core.settings import Endpoint, Model

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


def variable(environ: Mapping[str, str], name: str) -> str | None:
    """A value that is fit for a header or an address. The error never shows it."""
    value = environ.get(name, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{name} holds a line break or a character that is not ASCII. Set it again.")
    return value or None


def find_base_url(
    model: Model, endpoint: Endpoint, environ: Mapping[str, str], name: str | None, default: str | None
) -> str:
    if endpoint.base_url:
        return endpoint.base_url
    if name and (written := variable(environ, name)):
        try:
            return str(Endpoint(base_url=written).base_url)
        except ValidationError:
            raise UsageError(f"{name} must be an address that starts with http:// or https://.") from None
    if default is None:
        raise UsageError(
            f"{model.name} needs the server's address. Give {model.flag('base-url')}"
            + (f", or set {name}." if name else ".")
        )
    return default


def find_key(
    model: Model, endpoint: Endpoint, environ: Mapping[str, str], names: Sequence[str], *, required: bool
) -> tuple[str | None, str | None]:
    """The key and the variable that holds it, or the one that would."""
    chosen = endpoint.api_key_env
    for name in [chosen] if chosen else names:
        if key := variable(environ, name):
            return key, name
    if chosen and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+\d{0,2}", chosen):
        raise UsageError(
            f"The api_key_env of {model.name} names no variable that is set. "
            "Give the name of the variable that holds the key, not the key itself."
        )
    if chosen or (required and _KEY_HEADERS.isdisjoint(map(str.lower, model.headers))):
        wanted = chosen or " or ".join(names) or f"a variable named by {model.flag('api-key-env')}"
        raise UsageError(f"{model.name} needs a key. Set {wanted} in the environment or in a .env file.")
    return None, next(iter(names), None)
