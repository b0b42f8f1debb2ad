"""Indexes that differ between the databases. Migrations name these classes, so they cannot move."""

from typing import Any

from django.db import models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


class LongTextIndex(models.Index):
    """Finds the rows in which one column equals a text of any length, other than the empty one.

    PostgreSQL's B-tree refuses a value over about 2,700 bytes, so there it is a hash. That leaves out the empty text,
    since a hash index slows down with each row that has the same value.
    """

    def create_sql(
        self, model: type[models.Model], schema_editor: BaseDatabaseSchemaEditor, using: str = "", **options: Any
    ) -> Any:
        if schema_editor.connection.vendor != "postgresql":
            return super().create_sql(model, schema_editor, using, **options)
        (column,) = self.fields
        not_empty = models.Index(fields=[column], condition=~models.Q(**{column: ""}), name=self.name)
        return not_empty.create_sql(model, schema_editor, " USING hash", **options)
