"""Stable hashes of settings and requests. Run folders hold them, so the recipe must never change."""

import hashlib

import orjson


def digest(*values: object, length: int = 24) -> str:
    return hashlib.sha256(orjson.dumps(values, option=orjson.OPT_SORT_KEYS)).hexdigest()[:length]
