"""The service that the tests' BentoML runs. Only BentoML's own environment can import it."""

import time
from pathlib import Path

import bentoml
from bentoml.exceptions import InvalidArgument, ServiceUnavailable
from PIL import Image


@bentoml.service(threads=8, traffic={"max_concurrency": 4}, metrics={"enabled": False})
class Studio:
    def __init__(self):
        self.failed_before = set()

    @bentoml.task
    def shout(self, text: str) -> str:
        """Text in and out. The error for a text that is too long is told only at /get."""
        if len(text) > 40:
            raise InvalidArgument("Give at most 40 characters.")
        return text.upper()

    @bentoml.task
    def describe(self, text: str, count: int, options: dict) -> dict:
        """Gives back fields of several types, as they arrived."""
        return {"text": text, "count": count, "options": options}

    @bentoml.task
    def fail_once(self, text: str) -> str:
        """Fails with a 503 the first time that it is given a text."""
        if text not in self.failed_before:
            self.failed_before.add(text)
            raise ServiceUnavailable("The model is still loading.")
        return text.upper()

    @bentoml.task
    def wait(self, until: str) -> str:
        """Runs until the file at this path exists."""
        while not Path(until).exists():
            time.sleep(0.05)
        return "done"

    # These give an Image, since a task that gives a Path never ends in BentoML 1.4.40.

    @bentoml.task
    def draw(self, colour: str) -> Image.Image:
        """Plain fields in, and a PNG out."""
        return Image.new("RGB", (8, 8), colour)

    @bentoml.task
    def resize(self, image: Image.Image, width: int) -> Image.Image:
        """An image in, as multipart, and a PNG out."""
        return image.resize((width, width))
