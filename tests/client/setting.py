"""What the client's tests share."""

import re
from pathlib import Path

from tests.files.samples import film, gives

ROOT = Path(__file__).parents[2]
OWN_FILES = {"links": "result", "paths": ["/files/*"]}


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)


def environment_for(installation):
    """For a process that uses the client of this checkout."""
    return {
        "LONGWATCH_URL": installation.url,
        "LONGWATCH_TOKEN": installation.token("client"),
        "PYTHONPATH": str(ROOT / "client"),
        "NO_PROXY": "*",
    }


def give_a_film(stage):
    """Defines the provider, at which every job ends with the file kite.mp4 unless it is scripted."""
    stage.script.on("GET /files/kite.mp4", film())
    stage.script.otherwise = gives("/files/kite.mp4")
    stage.define(files=OWN_FILES)
