"""Finding an endpoint's address and key in the settings and the environment."""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from asynceval.core.errors import UsageError
from asynceval.core.settings import Endpoint, Model

_KEY_HEADERS = {"authorization", "api-key", "x-api-key", "x-goog-api-key"}


def variable(environ: Mapping[str, str], *names: str) -> str | None:
    """The first that is set, which must be fit for a header or an address. The error never shows it."""
    for name in names:
        value = environ.get(name, "").strip()
        if not (value.isascii() and value.isprintable()):
            raise UsageError(f"{name} holds a line break or a character that is not ASCII. Set it again.")
        if value:
            return value
    return None


def has_key_header(model: Model) -> bool:
    return not _KEY_HEADERS.isdisjoint(map(str.lower, model.headers))


def find_base_url(endpoint: Endpoint, environ: Mapping[str, str], name: str | None) -> str | None:
    if endpoint.base_url:
        return endpoint.base_url
    if name and (written := variable(environ, name)):
        try:
            return str(Endpoint(base_url=written).base_url)
        except ValidationError:
            raise UsageError(f"{name} must be an address that starts with http:// or https://.") from None
    return None


def find_key(
    model: Model, endpoint: Endpoint, environ: Mapping[str, str], names: Sequence[str]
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
    if chosen:
        raise no_key(model, [chosen])
    return None, next(iter(names), None)


def no_key(model: Model, names: Sequence[str]) -> UsageError:
    wanted = " or ".join(names) or f"a variable named by {model.flag('api-key-env')}"
    return UsageError(f"{model.name} needs a key. Set {wanted} in the environment or in a .env file.")
