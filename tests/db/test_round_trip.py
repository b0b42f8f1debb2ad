"""Every field of every model comes back unchanged from `db`, which goes around the ORM. The ORM is the witness.

The rows are made from the models' fields, so a new field is covered, and a new type of field fails until it is below.
"""

import json
import uuid
from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.apps import apps
from django.db import transaction
from django.db.backends.base.operations import BaseDatabaseOperations

from tasks_app.db import postgresql
from tasks_app.db.rows import add_to_rows, insert_rows, load_rows, update_rows
from tasks_app.db.statements import execute
from tasks_app.db.tables import Table, Tally
from tasks_app.models import CallTally, Payload

ALL_MODELS = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
OUR_MODELS = [model for model in ALL_MODELS if model._meta.app_label == "tasks_app"]

# Each type has one value for each row. They differ, since a column may be unique.
ROWS = 8
TEXTS = ["plain", "", "007", "null", "\\N", "'\"%s?\\u0000;--", " \t\r\n\u2028 ", "Größe 𝒳 e\u0301 שלום" * 500]
INDIA = timezone(timedelta(hours=5, minutes=30))
AWKWARD = {
    "CharField": TEXTS,
    "TextField": TEXTS,
    "BooleanField": [True, False, False, True, False, True, True, False],
    "FloatField": [1.5, 0.0, 3.0, 0.1 + 0.2, -1e-7, 1e22, 5e-324, 1.7976931348623157e308],
    "DateTimeField": [
        datetime(2030, 1, 7, 9, tzinfo=UTC),
        datetime(1970, 1, 1, tzinfo=UTC),
        datetime(2030, 1, 7, 9, 0, 0, 1, tzinfo=UTC),
        datetime(2030, 1, 7, 9, 0, 0, 100_000, tzinfo=UTC),
        datetime(2028, 3, 1, 0, 15, tzinfo=INDIA),
        datetime(1969, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC),
        datetime(1, 1, 2, tzinfo=UTC),
        datetime(9999, 12, 30, 23, 59, 59, 999_999, tzinfo=UTC),
    ],
    "UUIDField": [
        *(uuid.UUID(int=number) for number in (1, 0, 2**64, 2**127, 2**128 - 1)),
        *(uuid.UUID(digits) for digits in ("1" * 32, "1" * 30 + "e1", "0123456789abcdef" * 2)),  # two look like numbers
    ],
    "JSONField": [{}, [], "", '{"a": 1}', 0, False, {text: text for text in TEXTS}, [None, 2**70, 0.1, {"": [[True]]}]],
    "GenericIPAddressField": [
        "127.0.0.1",
        "0.0.0.0",
        "255.255.255.255",
        "::",
        "::1",
        "1::",
        "fe80::1",
        "::ffff:1.2.3.4",
    ],
}
for integer_type, (least, most) in BaseDatabaseOperations.integer_field_ranges.items():
    AWKWARD[integer_type] = [1, least, most, most - 1, most // 2, 2, 255, 256]


def awkward_value(field, row):
    if field.null and row == 0:
        return None
    while field.is_relation:
        field = field.target_field
    value = AWKWARD[field.get_internal_type()][row]
    return value[: field.max_length] if isinstance(value, str) and field.max_length else value


def awkward_rows(model):
    """Each row is its values by column. Neighbouring columns of one type differ too, so that a mix-up shows."""
    fields = list(enumerate(model._meta.concrete_fields))
    return [{field.attname: awkward_value(field, (row + at) % ROWS) for at, field in fields} for row in range(ROWS)]


def store(model, rows):
    execute(f"DELETE FROM {model._meta.db_table}")
    model._base_manager.bulk_create(model(**row) for row in rows)


def stored(model):
    return list(model._base_manager.order_by().values())


def exactly(rows, without=None):
    """The rows in a form that ignores their order, and in which True is not 1, nor 3.0 the same as 3."""

    def spelled(value):
        return [type(value).__name__, str(value.astimezone(UTC) if isinstance(value, datetime) else value)]

    kept = [{name: value for name, value in row.items() if name != without} for row in rows]
    return sorted(json.dumps(row, sort_keys=True, default=spelled) for row in kept)


@pytest.fixture(autouse=True)
def rolled_back(db):
    """Foreign keys are checked at a commit, so these rows need no others."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def each_of(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: model._meta.db_table)


@each_of(OUR_MODELS)
def test_inserted_rows(model):
    rows, new_id = awkward_rows(model), getattr(model._meta.auto_field, "attname", None)
    store(model, [])
    insert_rows(model, [model(**row) for row in rows])
    assert exactly(stored(model), without=new_id) == exactly(rows, without=new_id)


@each_of(OUR_MODELS)
def test_updated_rows(model):
    rows, key = awkward_rows(model), model._meta.pk.attname
    first, second = rows[: ROWS // 2], rows[ROWS // 2 :]
    for before, after in ((first, second), (second, first)):
        store(model, before)
        wanted = [new | {key: old[key]} for old, new in zip(before, after, strict=True)]
        update_rows(model, [key], [([row[key]], {name: row[name] for name in row if name != key}) for row in wanted])
        assert exactly(stored(model)) == exactly(wanted)


@each_of(OUR_MODELS)
def test_loaded_rows(model):
    rows = awkward_rows(model)
    store(model, rows)
    loaded = [{name: getattr(row, name) for name in rows[0]} for row in load_rows(model._base_manager.all())]
    assert exactly(loaded) == exactly(rows)


@each_of(ALL_MODELS)
def test_dumped_and_loaded_tables(model):
    store(model, awkward_rows(model))
    before, table, tally = stored(model), Table(model), Tally()
    lines = b"".join(table.read(tally)).splitlines()
    store(model, [])
    table.write(lines)
    assert len(before) == ROWS
    assert exactly(stored(model)) == exactly(before)
    assert table.tally().digest == tally.digest


def test_rows_that_are_added_to():
    by, sums = ["minute", "provider_id", "kind", "outcome", "bucket"], ["calls", "seconds"]
    rows = awkward_rows(CallTally)
    nothing = [row | {"calls": 0, "seconds": 0.0} for row in rows]
    for batch in (nothing[::2], rows, nothing):
        add_to_rows(CallTally, by, sums, [[row[name] for name in by + sums] for row in batch])
    assert exactly(stored(CallTally), without="id") == exactly(rows, without="id")


def test_a_batch_too_large_for_one_statement_with_rows_that_are_there(monkeypatch):
    monkeypatch.setattr(postgresql, "_LONGEST_JSON", 1)
    rows = awkward_rows(Payload)
    store(Payload, rows[::2])
    insert_rows(Payload, [Payload(**row) for row in rows], unless_there=True)
    assert exactly(stored(Payload)) == exactly(rows)
