"""Reading the images and videos in a request, as far as admitting it needs."""

import base64
import hashlib
import struct

from asynceval.core.errors import VideoError
from asynceval.simulator.exchange import Film, Picture, Rejection

_PNG = b"\x89PNG\r\n\x1a\n"
_USUAL_HEADER = 1024


def decoded(text: str) -> bytes:
    """Google's clients use the URL-safe alphabet, and the others the standard one."""
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    except ValueError:
        raise Rejection("invalid", "The media is not valid base64.", code="invalid_base64") from None


def inline(url: str) -> str:
    """The base64 in a data URL. The simulator never fetches anything."""
    start = url.find(";base64,", 0, 100)
    if not url.startswith("data:") or start < 0:
        raise Rejection("invalid", "Media must be a base64 data URL.", code="invalid_image_url")
    return url[start + len(";base64,") :]


def picture(text: str, detail: str | None = None) -> Picture:
    size = _size(decoded(text[:_USUAL_HEADER])) or _size(decoded(text))
    if size is None:
        raise Rejection("invalid", "The image is not a readable JPEG or PNG.", code="image_parse_error")
    return Picture(text, *size, detail)


def _size(data: bytes) -> tuple[int, int] | None:
    import simplejpeg

    if data.startswith(_PNG) and len(data) >= 24:
        width, height = struct.unpack(">II", data[16:24])
    else:
        try:
            height, width = simplejpeg.decode_jpeg_header(data)[:2]
        except (ValueError, IndexError):
            return None
    return (width, height) if width and height else None


def film(
    data: bytes, fps: float, start: float = 0, end: float | None = None, detail: str | None = None
) -> Film:
    from asynceval.media.synthesis import describe_clip

    try:
        info = describe_clip(data)
    except VideoError as error:
        raise Rejection("invalid", str(error), code="invalid_video") from None
    end = info.duration if end is None else min(end, info.duration)
    if not 0 < fps <= 24 or not 0 <= start < end:
        raise Rejection("invalid", "fps must be in (0, 24], and the offsets inside the video.", param="fps")
    digest = hashlib.sha256(data).hexdigest()
    return Film(data, digest, info.width, info.height, info.audio, start, end, fps, detail)
