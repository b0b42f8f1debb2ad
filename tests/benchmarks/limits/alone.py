"""One scenario in an installation of its own, which takes a new process."""

import logging
import os
import tempfile
from datetime import UTC, datetime

import pytest
import time_machine
from django.db import connection
from django.test.utils import setup_test_environment

from dashboard.commands.startup import open_installation
from tests.benchmarks.limits.figures import figures
from tests.benchmarks.limits.vendor_client import play_with_the_client


def play_alone(scenario, seed):
    if scenario.client_threads:
        return play_with_the_client(scenario, seed)
    with tempfile.TemporaryDirectory(prefix="longwatch-limits-") as folder:
        os.environ["LONGWATCH_DATA_DIR"] = folder
        os.environ.pop("LONGWATCH_DATABASE_URL", None)
        open_installation(quietly=True)
        setup_test_environment()
        logging.disable(logging.WARNING)
        connection.cursor().execute("PRAGMA synchronous=OFF")  # the moved clock does not wait for the disk anyway
        from tests.benchmarks.limits.simulation import Simulation  # it needs Django to be set up

        with time_machine.travel(datetime.now(UTC)) as clock, pytest.MonkeyPatch.context() as monkeypatch:
            simulation = Simulation(clock, monkeypatch)
            outcomes = simulation.play_out(scenario, seed)
        return figures(scenario, simulation.script, outcomes)
