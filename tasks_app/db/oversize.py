"""Tells a statement that is too large for the database from an outage.

Both drivers raise OperationalError for either. An outage is waited out, but such a statement would fail for ever.
"""

from collections.abc import Callable
from typing import Any

from django.db import DataError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from tasks_app.db import backend
from tasks_app.db.statements import wrap_statements


def report_as_data_errors(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    """Has a new connection raise DataError for a statement or a value that passes one of the database's limits."""
    wrap_statements(connection, _execute)


def _execute(execute: Callable[..., Any], *statement: Any) -> Any:
    try:
        return execute(*statement)
    except OperationalError as error:
        if backend().is_past_a_limit(error.__cause__):
            raise DataError(*error.args) from error.__cause__
        raise
