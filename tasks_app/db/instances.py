"""Making and comparing model instances through their insides, since the ORM's ways cost more than storing a read."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from django.core.exceptions import ObjectDoesNotExist
from django.db import models
from django.db.models.base import ModelState
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor

Row = TypeVar("Row", bound=models.Model)


def row_of(model: type[Row], columns: dict[str, Any], *, stored: bool = False) -> Row:
    """Makes an instance without `Model.__init__`.

    `columns` becomes the instance's own. No default is filled in, so it must have every column but a new id.
    """
    row = model.__new__(model)
    row.__dict__ = columns
    row._state = state = ModelState()
    if stored:
        state.adding = False
        state.db = "default"
    return row


def new_row(model: type[Row], /, **columns: Any) -> Row:
    """Does as `model(**columns)` at a fraction of the cost. A related row is given by its id."""
    constant, made_anew = _defaults(model)
    return row_of(model, constant | {name: make() for name, make in made_anew.items() if name not in columns} | columns)


@cache
def _defaults(model: type[models.Model]) -> tuple[dict[str, Any], dict[str, Callable[[], Any]]]:
    fields = model._meta.concrete_fields
    made_anew = {field.attname: field.default for field in fields if field.has_default() and callable(field.default)}
    return {field.attname: field.get_default() for field in fields if field.attname not in made_anew}, made_anew


def columns_of(row: models.Model) -> dict[str, Any]:
    """Returns a copy of what the row holds, to compare it with later."""
    return row.__dict__.copy()


def differs(row: models.Model, before: dict[str, Any]) -> bool:
    return row.__dict__ != before


def changes(row: models.Model, before: dict[str, Any]) -> dict[str, Any]:
    """Returns the columns that have changed. A JSON field must have been replaced, not changed in place."""
    current = row.__dict__
    return {name: current[name] for name, was in before.items() if current[name] is not was and current[name] != was}


def set_related(row: models.Model, field: str, related: models.Model | None) -> None:
    """Gives the row its related object. Unlike an assignment, this leaves the column that refers to it alone."""
    row._state.fields_cache[field] = related


def set_prefetched(row: models.Model, relation: str, related: list[Any]) -> None:
    """Gives the row all that refer to it by this relation, as `prefetch_related` would."""
    query = getattr(row, relation).get_queryset()
    query._result_cache, query._prefetch_done = related, True
    vars(row).setdefault("_prefetched_objects_cache", {})[relation] = query


class _NoneIfDeleted(ForwardManyToOneDescriptor):
    def get_object(self, instance: models.Model) -> Any:
        cast(WeakForeignKey, self.field).before_loading(getattr(instance, self.field.attname))
        try:
            return super().get_object(instance)
        except ObjectDoesNotExist:
            return None


class WeakForeignKey(models.ForeignKey):
    """A foreign key that gives None once its row has been deleted, and keeps the id."""

    forward_related_accessor_class = _NoneIfDeleted

    def before_loading(self, key: Any) -> None:
        """Is called before the row with this key is loaded on first use."""
