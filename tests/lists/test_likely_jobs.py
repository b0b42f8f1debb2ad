"""Offering a person the jobs that may be those of uncertain submits."""

import html
import json
import re
from datetime import timedelta
from random import Random

import pytest

from tasks_app.models import Call, Payload
from tasks_app.rules.likely_jobs import Agreement, ListedJob, LostSubmit, ProviderClock, compare, matches, stands_out
from tests.lists.test_lost_submits import BY_KEY, decisions, lose_answers
from tests.support.limited import LIST
from tests.support.script import HANG_UP, Answer, says
from tests.support.world import START

BY_LIKENESS = LIST | {"created": "body.created", "input": "body.input"}
URL = "/tasks/uncertain/likely/"


def at(seconds):
    return START + timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("ours", "listed", "expected"),
    [
        ({"a": "x", "n": 5}, {"a": " x", "n": 5.0, "default": 1}, Agreement(("a", "n"))),
        ({"a": "x", "n": 5}, {"a": "x", "n": "5"}, Agreement(("a", "n"))),
        ({"a": "x", "n": 1}, {"a": "x", "n": True}, None),
        ({"version": "v", "input": {"a": "x"}}, {"a": "x"}, Agreement(("input.a",), ("version",))),
        ({"model": "m", "content": [{"text": "x"}]}, "x", Agreement(("content[0].text",), ("model",))),
        ({"model": "m", "content": [{"text": "x"}]}, "y", None),
        ({"a": ["x"]}, {"a": ["x", "y"]}, None),
        ({"a": "x", "b": {"$file": "f"}}, {"a": "x", "b": "link"}, Agreement(("a",), ("b.$file",))),
        ({"a": "a long text", "n": 1}, {"a": "a lo...", "n": 1}, Agreement(("n",), ("a",))),
        ({"a": "x"}, {"other": "y"}, Agreement()),
        ({"a": "x"}, None, Agreement()),
    ],
)
def test_inputs_are_compared_on_what_the_list_echoes(ours, listed, expected):
    assert compare([ours], listed) == expected


def test_a_true_job_is_always_offered_and_only_a_true_one_stands_out():
    stood_out = 0
    for seed in range(300):
        random = Random(seed)
        is_set = random.random() < 0.5
        ahead = random.choice([0, 8 * 3600, -500]) if is_set else random.uniform(-100, 100)
        ours = [(at(n + ahead - random.random()), at(n)) for n in range(5 * is_set)]

        def request(random=random):
            return {"prompt": random.choice("abcde"), "size": random.choice([1, 2])}

        submits, jobs = [], []
        for n in range(random.randint(1, 5)):
            left, sent = random.uniform(0, 900), request()
            submits.append(LostSubmit(f"t{n}", at(left), at(left + 30), [sent]))
            echo = random.choice([sent | {"seed": n}, {"prompt": sent["prompt"]}, None])
            jobs.append(ListedJob(f"job of t{n}", at(left + ahead + random.uniform(0, 45)), echo))
        jobs += [ListedJob(f"other {n}", at(ahead + random.uniform(-900, 1800)), request()) for n in range(15)]
        found = matches(submits, jobs, ProviderClock.of(ours))
        assert found == matches(submits, random.sample(jobs, len(jobs)), ProviderClock.of(ours))
        for submit in submits:
            offered = found[submit.uid]
            assert f"job of {submit.uid}" in [match.job.id for match in offered], seed
            for match in offered:
                assert all((match.job.input or {}).get(key, it) == it for key, it in submit.inputs[0].items())
                assert -220 <= (match.job.created_at - submit.left_at).total_seconds() - ahead <= 250
                fits = {uid for uid, others in found.items() if match.job in [other.job for other in others]}
                assert set(match.rivals) == fits - {submit.uid}
            stood_out += stands_out(offered)
            assert not stands_out(offered) or offered[0].job.id == f"job of {submit.uid}"
    assert stood_out > 30


def item(job, seconds, prompt):
    return {"id": job, "status": "running", "created": at(seconds).isoformat(), "input": {"prompt": prompt}}


def attach_buttons(response):
    posted = [json.loads(html.unescape(it)) for it in re.findall(r'hx-vals="([^"]+)"', response.text)]
    return [form for form in posted if "stamp" in form]


def lose(world, *prompts):
    world.script.on("POST /jobs", HANG_UP)
    world.define(list=BY_LIKENESS)
    tasks = [world.submit({"prompt": prompt}) for prompt in prompts]
    world.run(60)
    return tasks


def test_one_walk_serves_the_page_and_one_click_attaches(world, person):
    kite, lamp, twin = tasks = lose(world, "kite", "lamp", "lamp")
    world.watch("watched")
    newest = [item("watched", 2, "kite"), item("foreign", 2, "somebody's secret"), item("lamp", 1, "lamp")]
    world.script.on("GET /jobs?page=1", Answer(body={"jobs": newest}))
    world.script.on("GET /jobs?page=2", Answer(body={"jobs": [item("kite", 1, "kite"), item("old", -600, "kite")]}))
    for job in ("kite", "lamp"):
        world.script.on(f"GET /jobs/{job}", says("running"))
    client, before = person("operator"), (len(world.script.seen), Payload.objects.count(), Call.objects.count())
    assert client.get("/tasks/uncertain/").text.count('data-lost-at="') == 3

    offered = client.post(URL, {"task": tasks})
    assert (len(world.script.seen) - 2, Payload.objects.count(), Call.objects.count()) == before
    assert "secret" not in offered.text and offered.text.count("primary") == 1
    assert offered.text.count("also fits 1 other submit") == 2
    assert "also fits 1 other submit" in client.post(URL, {"task": lamp}).text
    forms = {form["provider_task_id"]: form for form in attach_buttons(offered)}
    assert forms.keys() == {"kite", "lamp"}

    for task, job, status in ((kite, "kite", 200), (lamp, "lamp", 200), (twin, "lamp", 409)):
        assert client.post(f"/tasks/uncertain/{task}/attach/", forms[job]).status_code == status
    assert [world.state(task) for task in tasks] == ["running", "running", "pending submit_uncertain"]
    assert decisions(world, kite) == [("operator", "attach")]
    assert "No listed job fits. That proves nothing" in client.post(URL, {"task": twin}).text
    world.act(kite, "detach", reason="not theirs")
    assert not attach_buttons(client.post(URL, {"task": kite}))


def test_a_list_that_fails_or_never_ends_proves_nothing(world, person):
    (task,) = lose(world, "kite")
    world.script.on("GET /jobs?page=1", Answer(500))
    assert "could not be read: HTTP 500. That proves nothing" in person("operator").post(URL, {"task": task}).text
    for page in range(1, 12):
        world.script.on(f"GET /jobs?page={page}", Answer(body={"jobs": [item(f"job-{page}", 1, "kite")]}))
    text = person("operator").post(URL, {"task": task}).text
    assert "10 jobs fit" in text and "later pages were not read" in text and "primary" not in text


def test_nothing_is_offered_by_likeness_for_a_submit_that_carried_its_key(world, provider, person):
    lose_answers(provider)
    world.define(**BY_KEY | {"list": BY_KEY["list"] | BY_LIKENESS})
    world.submit()
    world.run()
    assert "Likely jobs" not in person("operator").get("/tasks/uncertain/").text
