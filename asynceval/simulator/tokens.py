"""What each part of a prompt costs, by the published formula of the model's family."""

import math
import re

from asynceval.simulator.exchange import Film, Part, Picture

BYTES_PER_TOKEN = 4


def gpt_version(model: str) -> float | None:
    found = re.search(r"gpt-(\d+(?:\.\d)?)", model)
    return float(found[1]) if found else None


def claude_version(model: str) -> float | None:
    found = re.search(r"claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)\b)?", model)
    return float(f"{found[1]}.{found[2] or 0}") if found else None


def text_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / BYTES_PER_TOKEN)


def part_tokens(part: Part, model: str, family: str) -> int:
    """`family` is the protocol's own, for a model whose name gives none away."""
    if isinstance(part, str):
        return text_tokens(part)
    name = model.lower()
    family = next((f for f in ("claude", "gemini", "gemma", "gpt", "qwen", "seed") if f in name), family)
    if isinstance(part, Picture):
        return _picture_tokens(part, name, family)
    return _film_tokens(part, name, family) + audio_tokens(part, model, family)


def audio_tokens(film: Film, model: str, family: str) -> int:
    if family != "gemini" or not film.audio:
        return 0
    return round((film.end - film.start) * (32 if "gemini-2" in model else 25))


def _film_tokens(film: Film, name: str, family: str) -> int:
    frames = max(1, math.ceil((film.end - film.start) * film.fps - 1e-6))
    if family != "gemini":
        return math.ceil(max(frames, 4) / 2) * min(768, _patches(film.width, film.height, 32))
    if "gemini-2" in name:
        return frames * (64 if film.detail == "low" else 256)
    return frames * (280 if film.detail == "high" else 70)


def _picture_tokens(picture: Picture, name: str, family: str) -> int:
    width, height, detail = picture.width, picture.height, picture.detail or ""
    match family:
        case "claude":
            side, budget = (1568, 1568) if (claude_version(name) or 0) < 4.7 else (2576, 4784)
            scale = min(1, side / max(width, height))
            return min(budget, _patches(width * scale, height * scale, 28))
        case "gemini" if "gemini-2" in name:
            tile = max(1, min(width, height) // 1.5)
            tiles = 1 if max(width, height) <= 384 else _patches(width, height, tile)
            return {"low": 64, "medium": 256}.get(detail, 258 * tiles)
        case "gemini":
            return {"low": 280, "medium": 560}.get(detail, 1120)
        case "gemma":
            return 256
        case "seed":
            return min(1312, math.ceil(width * height / 784))
        case "gpt":
            return _gpt_tokens(picture, name)
    return round(width / 32) * round(height / 32) + 2


def _gpt_tokens(picture: Picture, name: str) -> int:
    width, height, version = picture.width, picture.height, gpt_version(name) or 5.2
    if version >= 5.2:
        return math.ceil(min(2500, _patches(width, height, 32)) * 1.2)
    if version >= 4.1 and ("mini" in name or "nano" in name):
        return math.ceil(min(1536, _patches(width, height, 32)) * (1.62 if "mini" in name else 2.46))
    base = 70 if version >= 5 else 85
    if picture.detail == "low":
        return base
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + 2 * base * _patches(width * scale, height * scale, 512)


def _patches(width: float, height: float, side: float) -> int:
    return math.ceil(width / side) * math.ceil(height / side)
