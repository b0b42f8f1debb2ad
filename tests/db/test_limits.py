"""What is too large for the database is a fault in the data, and must not be waited out like an outage."""

import random

import pytest
from django.db import DataError, connection, transaction

from tasks_app.models import Attempt, Task


def test_a_statement_past_a_limit_is_no_outage(db):
    with pytest.raises(DataError), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT " + ", ".join(["1"] * 40_000))


def test_a_value_past_a_limit_is_no_outage(world):
    world.play()
    text = random.Random(0).randbytes(30_000).hex()
    with pytest.raises(DataError):
        if connection.vendor == "postgresql":
            Task.objects.update(error_code=text)  # for its index
        else:
            Task.objects.filter(uid__contains=text).exists()


def test_an_id_is_found_by_its_index(db):
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET LOCAL enable_seqscan = off")
    assert "attempt_provider_id" in Attempt.objects.filter(provider_task_id="job-1").explain()
