"""A small landscape for each finished job, the same every time it is asked for."""

import colorsys
import math
import struct
import zlib
from random import Random

_WIDTH, _HEIGHT = 320, 200


def landscape(seed: str) -> bytes:
    """A PNG."""
    random = Random(seed)
    hue, sun_x, sun_y = random.random(), random.uniform(60, 260), random.uniform(40, 80)
    sun = _colour(hue + 0.15, 0.93)
    hills = [(_ridge(random, 165 - 28 * depth), _colour(hue, 0.16 + 0.13 * depth)) for depth in range(3)]
    rows = []
    for y in range(_HEIGHT):
        sky = _colour(hue + 0.2 * y / _HEIGHT, 0.6 + 0.35 * y / _HEIGHT)
        behind = (sun if math.hypot(x - sun_x, y - sun_y) < 22 else sky for x in range(_WIDTH))
        pixels = (next((tint for ridge, tint in hills if y > ridge[x]), far) for x, far in enumerate(behind))
        rows.append(b"\0" + b"".join(pixels))
    header = struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 2, 0, 0, 0)  # 8 bits each of red, green and blue
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks
    )


def _ridge(random: Random, height: float) -> list[float]:
    shift, stretch = random.uniform(0, 600), random.uniform(35, 70)
    return [height + 13 * math.sin((x + shift) / stretch) + 4 * math.sin((x - shift) / 17) for x in range(_WIDTH)]


def _colour(hue: float, lightness: float) -> bytes:
    return bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue % 1, lightness, 0.5))
