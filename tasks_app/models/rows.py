"""Model instances without `Model.__init__`, which costs more than storing a read does."""

from typing import Any, TypeVar

from django.db import models
from django.db.models.base import ModelState

Row = TypeVar("Row", bound=models.Model)


def row_of(model: type[Row], columns: dict[str, Any], *, stored: bool = False) -> Row:
    """`columns` becomes the instance's own. No default is filled in, so it must have every column but a new id."""
    row = model.__new__(model)
    row.__dict__ = columns
    row._state = state = ModelState()
    if stored:
        state.adding, state.db = False, "default"
    return row
