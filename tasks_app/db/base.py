"""What each database must provide. `sqlite.py` and `postgresql.py` follow this order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Any

from django.db import models

Convert = Callable[[Any], Any]
Statement = tuple[str, Sequence[Any]]  # SQL and its parameters
Values = list[list[Any]]  # for each row, a value for each column


class Backend(ABC):
    is_file: bool  # the database is a file in the data folder, and not a server

    # Pieces of SQL

    epoch_template: str  # the seconds from 1970 to `%(expressions)s`
    select_json_integers: str  # selects each integer of a JSON array, which is its one parameter
    json_list_has: str  # whether the JSON array in the text `{list}` has the string `{item}`
    time_suffix: str  # follows a time column that is selected for `readers`

    # Rows in bulk

    # By a field's internal type, for the types that the driver does not convert by itself.
    readers: dict[str, Convert]
    writers: dict[str, Convert]

    @abstractmethod
    def fetch_rows(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Runs a query, and returns its rows with the values that `readers` take."""

    @abstractmethod
    def insert_rows(self, model: type[models.Model], names: Sequence[str], rows: Values, on_conflict: str) -> None:
        """Inserts rows that have a value for each of `names`. `on_conflict` ends the statement."""

    @abstractmethod
    def insert_row(
        self, model: type[models.Model], names: Sequence[str], row: list[Any], on_conflict: str
    ) -> int | None:
        """Does as `insert_rows` for one row, and returns its new id, or None if it was skipped."""

    @abstractmethod
    def update_rows(self, model: type[models.Model], names: Sequence[str], by: Sequence[str], rows: Values) -> None:
        """Updates rows. Each has its new values for `names`, and then the values of `by` that identify it."""

    # Whole tables

    begin_snapshot: str  # begins a transaction that reads one instant and takes no write lock

    @abstractmethod
    def size(self) -> int:
        """Returns the database's size in bytes."""

    @abstractmethod
    def stream_rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        """Yields one row at a time. Django's iterators fetch thousands at once, and one row can hold 64 MiB."""

    @abstractmethod
    def fill_table(self, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        """Inserts rows of plain JSON values, with one in memory at a time."""

    @abstractmethod
    def last_id(self, table: str, column: str) -> int | None:
        """Returns the last id that the table gave out, if any."""

    @abstractmethod
    def set_last_id(self, table: str, column: str, last_id: int) -> None:
        """Has the table's next id follow this one."""

    @abstractmethod
    def stop_deferring_constraints(self) -> None:
        """Has foreign keys checked at once for the rest of the transaction, so that its tables can be altered."""

    # The search index

    @abstractmethod
    def missing_search_index(self, table: str) -> list[str]:
        """Returns the statements that would complete the index on the table's `text`, in order."""

    @abstractmethod
    def search_index_query(self, table: str) -> str | None:
        """Returns SQL for the ids of the rows that hold a quoted phrase, or None where LIKE is the way to ask."""

    @abstractmethod
    def avoiding_scans(self) -> AbstractContextManager[None]:
        """Keeps the planner from walking a whole table for the queries inside."""

    # Errors

    @abstractmethod
    def is_past_a_limit(self, error: BaseException | None) -> bool:
        """Says whether the driver's error is about a statement or a value that this database can never take."""

    # Locks and time

    @abstractmethod
    def limit_lock_wait(self, seconds: float) -> None:
        """Limits how long this connection waits for the database's write lock, until it is closed."""

    @abstractmethod
    def lift_time_limits(self) -> None:
        """Lets the current transaction take any time."""

    @abstractmethod
    def lock_event_order(self) -> None:
        """Has transactions that call this commit in the order of their calls."""

    @abstractmethod
    def lock_budgets(self) -> None:
        """Lets one transaction at a time spend from tokens' budgets. Call it after locking providers."""

    @abstractmethod
    def require_own_sessions(self) -> None:
        """Raises ImproperlyConfigured if a pooler shares the database's sessions between connections."""

    @abstractmethod
    def other_clients(self) -> list[str]:
        """Returns the addresses from which other processes of Longwatch are using the database."""

    @abstractmethod
    def migration_lock(self) -> AbstractContextManager[None]:
        """Lets in one process at a time, of all that use this database."""

    @abstractmethod
    def clock_correction(self, now: Callable[[], datetime]) -> timedelta:
        """Returns what must be added to the clock `now` for it to agree with the database's."""
