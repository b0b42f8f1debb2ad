"""Metrics, the sample rules, and JSON logs."""

import json
import logging
import re
import subprocess
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from prometheus_client.parser import text_string_to_metric_families

from dashboard.logs import formatter_class
from tasks_app.models import Channel, Decision
from tasks_app.notify import upkeep
from tests.integrations.receiver import deliver, subscribe
from tests.support.machine import program
from tests.support.script import Answer, says, succeeds

RULES = Path(__file__).parents[2] / "docs" / "prometheus-rules.yml"


def scrape(world, role="support"):
    return world.client.get("/metrics", headers={"Authorization": f"Bearer {world.token(role)}"})


def value(text, name, **labels):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    found = [it.value for it in samples if it.name == f"longwatch_{name}" and labels.items() <= it.labels.items()]
    assert found, f"no {name} {labels}"
    return sum(found)


@pytest.fixture
def busy(world):
    subscribe(world, Answer(500), Answer(), types=["created"])
    Channel.objects.create(name="pager")
    done = world.play(Answer(503, delay=2), succeeds())
    world.script.job(2, says("thinking"))
    world.submit()
    world.run(8)
    world.refusal(done, "retry")
    deliver()
    return done


def test_the_figures_are_right_and_name_no_task(world, busy):
    text = scrape(world).text
    assert [value(text, "tasks", provider="acme", status=it) for it in ("succeeded", "queued", "failed")] == [1, 1, 0]
    assert value(text, "flagged_tasks") == value(text, "flagged_tasks", flag="unknown_status") == 1
    assert value(text, "calls_total", kind="read", outcome="server_error", failed="true") == 1
    reads = len(world.script.reads(1) + world.script.reads(2))
    assert value(text, "calls_total", kind="read") == value(text, "reply_seconds_count", kind="read") == reads
    assert [value(text, "reply_seconds_bucket", kind="read", le=le) for le in ("1.0", "2.5")] == [reads - 1, reads]
    assert value(text, "reply_seconds_sum") == 2
    assert value(text, "decisions_total", action="retry", allowed="false", code="succeeded") == 1
    assert [value(text, "webhook_tries_total", outcome=it) for it in ("failed", "delivered")] == [1, 1]
    assert (value(text, "webhook_deliveries_pending"), value(text, "pollers")) == (1, 0)
    assert not re.search(r"lw_|job-", text)


def test_decisions_stay_counted_once_their_rows_are_gone(world, busy):
    world.skip(600)
    world.refusal(busy, "retry")
    for _ in range(2):
        upkeep.tidy()
        assert value(scrape(world).text, "decisions_total") == 2
    Decision.objects.earliest("pk").delete()
    assert value(scrape(world).text, "decisions_total") == 2


def test_metrics_need_a_staff_token(world):
    assert (world.client.get("/metrics").status_code, scrape(world, "client").status_code) == (401, 403)


def test_promtool_accepts_the_metrics_and_the_rules_which_name_real_metrics(world, busy):
    text = scrape(world).text
    for arguments in (["metrics"], ["rules", RULES]):
        command = [program("promtool"), "check", *arguments]
        checked = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert checked.returncode == 0, checked.stdout + checked.stderr
    assert set(re.findall(r"longwatch_\w+", RULES.read_text())) <= set(re.findall(r"^longwatch_\w+", text, re.M))


def test_a_json_log_line_is_one_line_even_with_a_crash(monkeypatch):
    monkeypatch.setenv("LONGWATCH_LOG_FORMAT", " JSON ")
    error = ValueError("two\nlines")
    record = logging.makeLogRecord(
        {"msg": "read", "levelname": "INFO", "fields": {"raw_status": "a\nb"}, "exc_info": (ValueError, error, None)}
    )
    [line] = formatter_class()().format(record).splitlines()
    wanted = {"level": "info", "event": "read", "raw_status": "a\nb", "exception": "ValueError: two\nlines"}
    assert wanted.items() <= json.loads(line).items()


def test_an_unknown_log_format_is_an_error(monkeypatch):
    monkeypatch.setenv("LONGWATCH_LOG_FORMAT", "xml")
    with pytest.raises(ImproperlyConfigured, match="must be text or json"):
        formatter_class()
