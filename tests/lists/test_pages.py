"""What pages, alerts and the checklist say when reads come from lists, against the provider's own ledger."""

import json
from random import Random
from statistics import fmean

import pytest
from django.utils import timezone

from tasks_app.notify.alerts.conditions import current_conditions
from tasks_app.review.report import Verdict
from tasks_app.web.overview.health import providers_health
from tests.access.scene import content_of
from tests.lists.test_lost_submits import BY_KEY, lose_answers
from tests.review.clinic import Clinic
from tests.support.limited import LIST
from tests.support.script import HANG_UP, Answer


def run_jobs(world, count, seconds=20):
    random = Random(1)
    tasks = [world.submit({"seconds": seconds * random.uniform(0.7, 1.3)}) for _ in range(count)]
    world.run(3 * seconds)
    return tasks


def figures(answer):
    return {figure.label: figure for figure in answer.figures}


def test_a_lost_submit_is_left_to_the_search_for_a_minute(world, provider, person):
    def seen():
        pages = [person("operator").get(path).text for path in (f"/tasks/{task}/", "/tasks/uncertain/")]
        return " ".join(pages), any(key.startswith("submit_uncertain") for key in current_conditions(timezone.now()))

    provider.on("POST /jobs", HANG_UP)
    world.define(**BY_KEY)
    task = world.submit()
    world.run(30)
    text, alerts = seen()
    assert not alerts and all(it in text for it in ("Wait a minute", "Next look", "We will check again by"))
    provider.on("GET /jobs?page=1", Answer(500))
    world.run(60)
    text, alerts = seen()
    assert alerts and "The last list failed: HTTP 500" in text and "not been found so far" in text
    world.define()
    text, alerts = seen()
    assert alerts and "Longwatch is looking" not in text and "made by our staff" in text


def test_figures_agree_with_the_ledger_of_a_provider_that_lists(world, provider, person):
    lose_answers(provider)
    world.define(**BY_KEY)
    task = run_jobs(world, 12)[-1]
    listings = world.row(task).listings
    page = person("operator").get(f"/tasks/{task}/").text
    assert listings > 3 and f"1 call of its own and {listings} lists" in page and f"In {listings} lists<" in page
    evidence = json.loads(content_of(person("operator").get(f"/tasks/{task}/evidence/")))
    assert evidence["attempts"][0]["listings"] == listings
    assert [call.get("from_a_list") for call in evidence["calls"]] == [None, True, True]
    assert providers_health(timezone.now())[0].reads == len(provider.lists) + len(provider.single_reads)

    answer = Clinic(world).ask(2)
    shown = figures(answer)
    assert shown["Lists"].value == str(len(provider.lists)) and "not tuned" in answer.notes[0]
    assert shown["Answered with 429"].note == f"0% of {len(provider.seen)} calls"
    assert float(shown["Single reads a task"].value) == pytest.approx(len(provider.single_reads) / 12, abs=0.05)
    wait = fmean(job.noticed_at - job.ends_at for job in provider.jobs.values())
    assert float(shown["From finish to notice"].value.split()[0]) == pytest.approx(wait, rel=0.4)


@pytest.mark.parametrize(("code", "said"), [(500, "The last one: HTTP 500"), (429, "has a limit of its own")])
def test_the_checklist_points_out_a_list_that_fails_and_slows_nothing_else_for_it(world, provider, code, said):
    provider.on("GET /jobs?page=1", Answer(code))
    world.define(list=LIST)
    run_jobs(world, 4, 150)
    answer = Clinic(world).ask(2)
    assert answer.verdict is Verdict.FINDING and said in answer.model_dump_json() and not answer.proposals
    assert providers_health(timezone.now())[0].failed_reads == 0


def test_the_checklist_suggests_a_list_only_where_many_are_open_at_once(world):
    world.define()
    clinic = Clinic(world)
    clinic.plant(100)
    assert "give its definition a list" not in " ".join(clinic.ask(2).notes)
    clinic.plant(400, days=0.001)
    clinic.plant(400, days=0.001)
    assert "give its definition a list" in " ".join(clinic.ask(2).notes)
