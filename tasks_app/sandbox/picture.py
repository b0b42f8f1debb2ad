"""A landscape for each finished job, the same every time it is asked for."""

import colorsys
import math
import struct
import zlib
from collections.abc import Callable
from random import Random

_WIDTH, _HEIGHT = 720, 480
_COLUMN = 3 * _HEIGHT  # bytes

Colour = tuple[float, float, float]  # hue, lightness and saturation
Outline = Callable[[int], float]  # how far down the picture an edge is, in each column

# The hues at the top of the sky and at the horizon.
_SKIES = ((0.58, 0.52), (0.62, 1.06), (0.72, 1.03), (0.55, 0.13), (0.88, 1.09), (0.50, 0.40))


class _Canvas:
    """Holds its pixels column by column, so that a shape is painted with one slice in each."""

    def __init__(self) -> None:
        self._pixels = bytearray(_WIDTH * _COLUMN)

    def paint(self, shades: bytes, top: Outline, bottom: Outline = lambda x: _HEIGHT) -> None:
        for x in range(_WIDTH):
            start, end, column = max(top(x), 0), min(bottom(x), _HEIGHT), x * _COLUMN
            if start >= end:
                continue
            first, last = math.ceil(start), math.floor(end)
            self._pixels[column + 3 * first : column + 3 * last] = shades[3 * first : 3 * last]
            for y in {math.floor(start), math.ceil(end) - 1}:  # an edge covers only a part of its pixel
                cover = min(end, y + 1) - max(start, y)
                for at in range(3 * y, 3 * y + 3):
                    self._pixels[column + at] += round(cover * (shades[at] - self._pixels[column + at]))

    def disc(self, shades: bytes, x: float, y: float, radius: float, flatness: float = 1) -> None:
        def reach(column: int) -> float:
            return math.sqrt(max(radius**2 - (column - x) ** 2, 0)) / flatness

        self.paint(shades, lambda column: y - reach(column), lambda column: y + reach(column))

    def png(self) -> bytes:
        rows = []
        for y in range(_HEIGHT):
            row = bytearray(1 + 3 * _WIDTH)  # its first byte says that it is not filtered
            for channel in range(3):
                row[1 + channel :: 3] = self._pixels[3 * y + channel :: _COLUMN]
            rows.append(row)
        header = struct.pack(">IIBBBBB", _WIDTH, _HEIGHT, 8, 2, 0, 0, 0)  # 8 bits each of red, green and blue
        chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks
        )


def landscape(seed: str, scene: str = "") -> bytes:
    """A PNG of one of SCENES, or of any."""
    random, canvas = Random(seed), _Canvas()
    high, low = (hue + random.uniform(-0.02, 0.02) for hue in random.choice(_SKIES))
    canvas.paint(_fade((high, random.uniform(0.3, 0.6), 0.55), (low, 0.84, 0.9), 0, 300), lambda x: 0)
    sun = _fade((0.13, 0.97, 1), (0.1, 0.86, 1), 60, 260)
    canvas.disc(sun, random.uniform(120, 600), random.uniform(90, 200), random.uniform(28, 58))
    for _ in range(random.randint(0, 4)):
        cloud = _fade((low, 0.95, 0.7), (low, 0.9, 0.7))
        x, y, size = random.uniform(0, _WIDTH), random.uniform(40, 170), random.uniform(40, 90)
        canvas.disc(cloud, x, y, size, flatness=9)
        canvas.disc(cloud, x + size / 5, y - size / 10, size / 2, flatness=3.5)
    (SCENES.get(scene) or random.choice(list(SCENES.values())))(canvas, random, high)
    return canvas.png()


def _hills(canvas: _Canvas, random: Random, hue: float) -> None:
    near = random.uniform(0.3, 0.5)
    for depth in range(5):
        level, tint, lightness = 245 + 44 * depth, hue + (near - hue) * depth / 4, 0.66 - 0.12 * depth
        ridge = _waves(random, level, 24)
        shades = _fade((tint, lightness, 0.3), (tint, lightness + 0.2, 0.3), level, level + 110)
        canvas.paint(shades, _wooded(random, ridge, 12 * depth) if depth > 2 else ridge)


def _dunes(canvas: _Canvas, random: Random, hue: float) -> None:
    sand = random.uniform(0.04, 0.1)
    for depth in range(5):
        level, tint = 270 + 42 * depth, sand - 0.012 * depth
        shades = _fade(
            (tint, 0.76 - 0.07 * depth, 0.7), (tint - 0.03, 0.56 - 0.08 * depth, 0.5), level - 30, level + 70
        )
        canvas.paint(shades, _waves(random, level, 18 + 5 * depth))


def _lake(canvas: _Canvas, random: Random, hue: float) -> None:
    shore = 320
    canvas.paint(_fade((hue, 0.76, 0.5), (hue, 0.34, 0.5), shore), lambda x: shore)
    for height, lightness in ((170, 0.56), (115, 0.42), (55, 0.27)):
        peaks = _peaks(random, shore, height)
        canvas.paint(_fade((hue, lightness, 0.3), (hue, lightness + 0.14, 0.3), 170, shore), peaks, lambda x: shore)
        mirrored = _fade((hue, lightness + 0.06, 0.36), (hue, lightness - 0.08, 0.45), shore)
        canvas.paint(mirrored, lambda x: shore + 1, _reflection(peaks, shore))
    canvas.paint(_fade((hue, 0.15, 0.35), (hue, 0.1, 0.35)), _wooded(random, _waves(random, 470, 14), 60))


def _coast(canvas: _Canvas, random: Random, hue: float) -> None:
    horizon, sea = 280, random.uniform(0.48, 0.57)
    canvas.paint(_fade((hue, 0.45, 0.25), (hue, 0.6, 0.25), 220, horizon), _waves(random, horizon, 40))
    canvas.paint(_fade((sea + 0.04, 0.36, 0.55), (sea - 0.03, 0.6, 0.5), horizon, 420), lambda x: horizon)
    for _ in range(14):
        x, y = random.uniform(0, _WIDTH), random.uniform(horizon + 8, 390)
        canvas.disc(_fade((sea, 0.6, 0.5), (sea, 0.85, 0.5), horizon), x, y, (y - 250) / 3, flatness=25)
    beach = _waves(random, 415, 20)
    canvas.paint(_fade((sea, 0.95, 0.5), (sea, 0.95, 0.5)), lambda x: beach(x) - 8 - 3 * math.sin(x / 23))
    canvas.paint(_fade((0.1, 0.68, 0.45), (0.11, 0.84, 0.65), 390), beach)


SCENES = {"hill": _hills, "dune": _dunes, "lake": _lake, "coast": _coast}


def _waves(random: Random, level: float, swing: float) -> Outline:
    shift, stretch = random.uniform(0, 2000), random.uniform(80, 150)
    return lambda x: level + swing * (math.sin((x + shift) / stretch) + 0.3 * math.sin((x - shift) / stretch * 2.3))


def _peaks(random: Random, foot: float, height: float) -> Outline:
    summits = [(random.uniform(0, _WIDTH), height * random.uniform(0.6, 1)) for _ in range(5)]
    return lambda x: foot - max(3, *(tall - abs(x - at) * height / 230 for at, tall in summits)) + math.sin(x / 7)


def _reflection(outline: Outline, shore: float) -> Outline:
    return lambda x: shore + 0.7 * (shore - outline(x))


def _wooded(random: Random, ground: Outline, height: float) -> Outline:
    places = [round(random.gauss(grove, 45)) for grove in random.sample(range(_WIDTH), 3) for _ in range(6)]
    tips = [(at, ground(at) - height * random.uniform(0.5, 1)) for at in places]
    return lambda x: min(ground(x), *(tip + 3.5 * abs(x - at) for at, tip in tips))


def _fade(upper: Colour, lower: Colour, start: float = 0, end: float = _HEIGHT) -> bytes:
    """A column of pixels that turns from one colour to the other between two heights."""
    ends = list(zip(*(colorsys.hls_to_rgb(hue % 1, *rest) for hue, *rest in (upper, lower)), strict=True))
    shares = (min(max((y - start) / (end - start), 0), 1) for y in range(_HEIGHT))
    return bytes(round(255 * (first + (last - first) * share)) for share in shares for first, last in ends)
