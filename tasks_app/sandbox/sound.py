"""A short tune for each finished job, the same every time it is asked for."""

import io
import math
import wave
from array import array
from random import Random

SECONDS = 3
_RATE = 8000  # samples a second
_NOTES = 8
_PENTATONIC = (0, 2, 4, 7, 9, 12)  # semitones, which sound well in any order


def tune(seed: str) -> bytes:
    """A WAV."""
    random = Random(seed)
    keynote, beat = random.uniform(260, 440), SECONDS * _RATE // (_NOTES + 2)
    samples = [0.0] * (SECONDS * _RATE)
    for number, step in enumerate([*random.choices(_PENTATONIC, k=_NOTES - 1), 0]):
        turn = math.tau * keynote * 2 ** (step / 12) / _RATE
        for age in range(3 * beat):  # each note rings on under the next two
            loudness = min(age / 40, 1) * math.exp(-2 * age / beat)
            samples[number * beat + age] += loudness * (math.sin(turn * age) + 0.3 * math.sin(2 * turn * age))
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, _RATE, 0, "NONE", ""))
        sound.writeframes(array("h", (round(9000 * sample) for sample in samples)).tobytes())
    return file.getvalue()
