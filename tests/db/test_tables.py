import json
import tracemalloc

from django.apps import apps
from django.contrib.sessions.models import Session

from tasks_app.db.tables import Table


def test_rows_pass_through_in_bounded_memory(transactional_db):
    table = Table(Session)
    assert table.columns == ["expire_date", "session_data", "session_key"]
    lines = (json.dumps(["2030-01-07 09:00:00.000001", "x" * 100_000, str(key)]).encode() for key in range(200))
    tracemalloc.start()
    try:
        table.write(lines)
        assert table.tally().rows == 200
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
    assert Session.objects.get(pk="7").expire_date.microsecond == 1


def test_every_kind_of_column_is_one_that_a_backup_can_carry():
    """A new kind may need a line in `tables._ENCODE`."""
    known = ("Auto", "Integer", "Char", "Text", "IPAddress", "DateTime", "UUID", "Boolean", "Float", "JSON")
    kinds = {kind for model in apps.get_models(include_auto_created=True) for kind in Table(model)._types}
    assert [kind for kind in kinds if not any(part in kind for part in known)] == []
