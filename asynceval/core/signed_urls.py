"""A signed URL's signature is a credential, and changes whenever the URL is signed again.

So only the request holds it: keys, run folders and messages do not.
"""

import re

_SIGNATURE = r"(?:[a-z-]{1,20}[-_])?(?:sig|signature|security-token|access_token)"
"""Not any `token`: that can name the video, and two videos must never pass for one."""
_SIGNING_FIELD = re.compile(
    rf"""{_SIGNATURE}
    | x-(?:amz|goog|oss|tos)-[a-z-]+ | q-[a-z-]+ | [a-z]*access(?:key)?id | expires | policy | key-pair-id
    | s(?:[eiprstv]|ip|pr|rt|dd|es|cid|k[a-z]+|[a-z]{{1,2}}oid)  # Azure's
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SIGNED = re.compile(rf"[?&]{_SIGNATURE}=", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/?#\s]*@")
_SECRET = re.compile(rf"""((?:[?&;]|\\u0026){_SIGNATURE}=)[^&\s"'<>\\]+""", re.IGNORECASE)


def unsigned(path: str) -> str:
    """A URL without its login and the fields that sign it. Others stay, as they may name the video."""
    if "://" not in path:
        return path
    url = _LOGIN.sub("", path, count=1)
    if not _SIGNED.search(url):
        return url
    address, _, query = url.partition("?")
    kept = [field for field in query.split("&") if not _SIGNING_FIELD.fullmatch(field.partition("=")[0])]
    return f"{address}?{'&'.join(kept)}" if kept else address


def signatures_masked(text: str, mask: str) -> str:
    """For a message, in which a host may repeat a URL that it could not fetch."""
    return _SECRET.sub(rf"\1{mask}", _LOGIN.sub(f"{mask}@", text))
