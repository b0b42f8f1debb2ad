"""The demo's batch: a small catalogue from a spreadsheet, with two failures to retry and one to correct."""

import contextlib
from dataclasses import replace
from itertools import product

from tasks_app.batches import storing
from tasks_app.batches.checking import NewBatch
from tasks_app.batches.tables import Kind, read_table
from tasks_app.common.errors import Problem
from tasks_app.sandbox.setup import DEMO, demo_providers
from tasks_app.sandbox.stories import Story

_PROVIDER = "demo-images"
_CALLER = replace(DEMO, name="catalogue team")
_PRODUCTS = ("A glass vase", "A wool blanket", "A copper kettle", "A canvas tent", "A wicker basket", "A city bicycle")
_PLACES = ("on a hillside at dawn", "among sand dunes", "beside a mountain lake", "on a quiet coast")
_STORIES = {13: Story.TRANSIENT, 17: Story.PERMANENT, 20: Story.TRANSIENT}  # by row


def _spreadsheet() -> bytes:
    lines = ["reference;prompt;model;size;steps"]
    for row, (thing, place) in enumerate(product(_PRODUCTS, _PLACES), start=1):
        story = f" [{_STORIES[row]}]" if row in _STORIES else ""
        lines.append(f"SKU-{2200 + row};{thing} {place}, soft natural light{story};lumen-2;1024x1024;20")
    return "\n".join(lines).encode()


def add() -> None:
    """Hands the batch over, unless an earlier run has."""
    provider = demo_providers().filter(name=_PROVIDER).first()
    if provider is None or provider.batches.stored().filter(created_by=_CALLER.name).exists():
        return
    table = read_table(_spreadsheet(), Kind.CSV)
    new = NewBatch.of_table(table, _PROVIDER, workload="product-photo", name="spring-catalogue.csv")
    with contextlib.suppress(Problem):  # a person may have archived or changed the provider
        storing.create_batch(_CALLER, new)
