"""Definitions, samples, reviews and changes are stored as JSON, and every later release must open them.

`stored_shapes.json` has the keys and words that released versions have stored. Add to it, and never take from it.
"""

import json
from pathlib import Path

import pytest

from tasks_app.providers.definition import Definition
from tasks_app.providers.samples import Sample
from tasks_app.review.report import Report

RELEASED = json.loads(Path(__file__).with_name("stored_shapes.json").read_text())


def shapes_of(model):
    """For each table its keys, with a star on those that it must have, and for each choice its words."""
    schema, shapes = model.model_json_schema(), {}
    for name, part in {model.__name__: schema, **schema.get("$defs", {})}.items():
        keys = part.get("properties", {})
        shapes[name] = [key + "*" * (key in part.get("required", ())) for key in keys] or part.get("enum", [])
        shapes |= {f"{name}.{key}": each["enum"] for key, each in keys.items() if "enum" in each}
    return {name: " ".join(words) for name, words in shapes.items() if words}


@pytest.mark.parametrize("model", [Definition, Sample, Report])
def test_what_a_release_stored_still_opens(model):
    shapes = shapes_of(model)
    for name, released in RELEASED[model.__name__].items():
        # The retry call had no class of its own.
        then, now = set(released.split()), set(shapes[name.replace("CallSpec", "RetrySpec")].split())
        assert {key.rstrip("*") for key in then} <= {key.rstrip("*") for key in now}, f"{name} has lost something"
        assert {key for key in now if key.endswith("*")} <= then, f"a new key of {name} needs a default"
