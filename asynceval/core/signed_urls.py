"""A signed URL's signature is a credential, and changes whenever the URL is signed again.

So only the request holds it: keys, run folders and messages do not.
"""

import re

_SIGNATURE = r"(?:[a-z-]{1,20}[-_])?(?:sig|signature|security-token|access_token)"
"""Not any `token`: that can name the video, and two videos must never pass for one."""
_SIGNING_FIELDS = rf"{_SIGNATURE}|x-(?:amz|goog|oss|tos)-[a-z-]+|[a-z]*access(?:key)?id|expires"
_STORE_FIELDS = {
    "sv": r"s(?:[eiprstv]|ip|pr|rt|dd|es|cid|k(?:[estv]|oid|tid|dutid)|[a-z]{1,2}oid)",  # Azure
    "q-signature": r"q-[a-z-]+",  # Tencent
    "key-pair-id": r"policy|key-pair-id",  # CloudFront
}
"""By a field that tells the store. Elsewhere such names as `st` and `q-id` can name the video."""
_SIGNED = re.compile(rf"[?&]{_SIGNATURE}=", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/?#\s\"]*@")
_SECRET = re.compile(
    rf"""((?:[?&;]|\\u0026|%3F|%26){_SIGNATURE}(?:=|\\{{1,2}}u003D|%3D))"""
    r"""(?:[^&\s"'<>\\]|\\{1,3}(?:/|u002B|u003D))+""",
    re.IGNORECASE,
)
"""Also where the URL is escaped for HTML, for JSON or for another URL."""


def unsigned(path: str) -> str:
    """A URL without its login and the fields that sign it. Others stay, as they may name the video."""
    if "://" not in path:
        return path
    url = _LOGIN.sub("", path, count=1)
    if not _SIGNED.search(url):
        return url
    address, _, query = url.partition("?")
    fields = query.split("&")
    names = [field.partition("=")[0].lower() for field in fields]
    signing = "|".join([_SIGNING_FIELDS, *(own for mark, own in _STORE_FIELDS.items() if mark in names)])
    kept = [field for field, name in zip(fields, names, strict=True) if not re.fullmatch(signing, name)]
    return f"{address}?{'&'.join(kept)}" if kept else address


def signatures_masked(text: str, mask: str) -> str:
    """For a message, in which a host may repeat a URL that it could not fetch."""
    return _SECRET.sub(rf"\1{mask}", _LOGIN.sub(f"{mask}@", text))
