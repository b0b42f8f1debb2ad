import csv
import io
import json
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.http import QueryDict
from django.test.utils import CaptureQueriesContext

from tasks_app.db import queries
from tasks_app.models import ProviderState, Task
from tasks_app.web.tasklist import exports, facets, paging
from tasks_app.web.tasklist.filters import TaskFilter
from tests.support.caller import DEFINITION
from tests.support.script import HANG_UP, fails, says, succeeds
from tests.support.world import START


@pytest.fixture
def tasks(world):
    """Four stories, started a minute apart."""
    world.define()
    stories = {
        "done": (succeeds(), {"workload": "veo", "reference": "Order 10442", "tags": ["Spring"]}),
        "busy": (fails("BUSY"), {"workload": "veo"}),
        "odd": (says(" Finito "), {}),
        "going": (says("running"), {"workload": "flux"}),
    }
    made = {}
    for number, (name, (answer, fields)) in enumerate(stories.items(), 1):
        world.script.job(number, answer)
        made[world.submit(**fields)] = name
        world.run(60)
    return made


def listed(client, url):
    response = client.get(url)
    assert response.status_code == 200, response.text[-2000:]
    return [task.uid for task in response.context["page"].rows]


def downloaded(response):
    async def chunks():
        return [chunk async for chunk in response.streaming_content]

    assert response.is_async
    return async_to_sync(chunks)()


def test_each_filter(tasks, person):
    client = person("support")
    minute = (START + timedelta(seconds=60)).strftime("%Y-%m-%dT%H:%M:%SZ")
    for query, names in {
        "": "going odd busy done",
        "status=failed&status=Succeeded": "busy done",
        "status=failed,%20succeeded&workload=": "busy done",
        "flag=unknown_status": "odd",
        "exact_flags=none": "going busy done",
        "provider=%20ACME": "going odd busy done",
        "provider=other": "",
        "profile=acme&workload=VEO": "busy done",
        "without=workload": "odd",
        "raw_status=finito": "odd",
        "error_code=busy": "busy",
        "tag=spring": "done",
        "tag=spring&tag=autumn": "done",
        "workload=flux&workload=VEO&older_than=1s&older_than=": "going busy done",
        "provider=acme&provider=other&raw_status=finito&raw_status=running": "going odd",
        "q=%22order%2010442%22": "done",
        "q=JOB-2": "busy",
        "older_than=2.5%20min": "busy done",
        "newer_than=150s": "going odd",
        f"since={minute}&workload=veo&provider=acme": "busy",
        f"until={minute}": "done",
        f"ended_since={minute}": "busy",
        "attention=yes": "odd busy",
    }.items():
        assert " ".join(tasks[uid] for uid in listed(client, f"/tasks/?{query}")) == names, query


def test_text_filters_fold_every_alphabet(world, person):
    world.define()
    world.script.job(1, says("Échec"))
    world.script.job(2, fails("ОШИБКА"))
    first = world.submit(tags=["Équipe"], workload="VIDÉO")
    world.run(5)
    second = world.submit(tags=["E\u0301QUIPE", "equipe"])
    world.run(5)
    Task.objects.filter(uid=first).update(caller="Émile")
    client = person("support")
    for query, found in {
        "tag=équipe": [second, first],
        "tag=equipe": [second],
        "workload=vidéo": [first],
        "caller=émile": [first],
        "raw_status=échec": [first],
        "error_code=ошибка": [second],
    }.items():
        assert listed(client, f"/tasks/?{query}") == found, query


def test_the_filter_form_keeps_each_value_of_a_repeated_filter(tasks, person):
    page = person("support").get("/tasks/?tag=a&tag=b").text
    assert all(part in page for part in ('"text" name="tag" value="a"', '"hidden" name="tag" value="b"', "a or b"))


def test_the_api_takes_repeated_filters_too(world, tasks):
    for query, names in {
        "status=failed&status=succeeded": "busy done",
        "provider=acme&provider=other&flag=unknown_status,not_found": "odd",
    }.items():
        assert " ".join(tasks[task["id"]] for task in world.ok("GET", f"/tasks?{query}")["items"]) == names
    assert world.api("GET", "/tasks?q=a&q=b").status_code == 422


def test_a_filter_that_cannot_be_read_lists_nothing(tasks, person):
    client = person("operator")
    for query in (
        "status=faild",
        "older_than=soon",
        "since=0001-01-01T00:00%2B10",
        "only=x:1",
        "tag=%00",
        "before=x",
        "state=failed",
        "%00=1",
        "q=a&q=b",
        "older_than=1h&older_than=2h",
        "q=%22%22",
    ):
        response = client.get(f"/tasks/?{query}")
        assert response.status_code == 422, query
        assert "could not be read" in response.text
        assert not any(part in response.text for part in (*tasks, "export.csv", "bulk/preview"))
    misnamed = client.get("/tasks/?state=failed&tag=a")
    assert "Did you mean “status”?" in misnamed.text and 'href="?tag=a"' in misnamed.text
    assert client.get("/tasks/export.csv?state=failed").status_code == 422
    bulk = {"action": "retry", "scope": "matching", "filters": "state=failed"}
    assert client.post("/tasks/bulk/preview/", bulk).status_code == 422
    assert 'value="soon"' in client.get("/tasks/?older_than=soon").text
    assert client.get("/tasks/export.csv?status=faild").status_code == 422


@pytest.mark.parametrize("start", ["", "workload=veo", "status=failed", "flag=unknown_status&provider=acme"])
def test_a_count_is_what_its_link_lists(tasks, person, start):
    client = person("support")
    context = client.get(f"/tasks/?{start}").context
    assert context["total"] == len(context["page"].rows)
    for facet in (facet for group in context["facets"].values() for facet in group if not facet.chosen):
        assert len(listed(client, f"/tasks/?{facet.query}")) == facet.count, facet


def test_a_broad_filter_lists_everything_and_says_that_its_counts_are_least_values(tasks, person, monkeypatch):
    monkeypatch.setattr(facets, "MOST_COUNTED", 2)
    monkeypatch.setattr(queries, "COMMON", 1)
    client = person("support")
    broad = client.get("/tasks/?newer_than=1d")
    assert len(broad.context["page"].rows) == 4 and "2+ tasks" in broad.text
    assert ">4 tasks" in client.get("/tasks/").text
    assert ">1 task<" in client.get("/tasks/?raw_status=SUCCEEDED").text


def test_pages_are_not_shifted_by_new_tasks(world, person, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    world.define()
    uids, client = [world.submit() for _ in range(5)][::-1], person("support")
    first = client.get("/tasks/").context["page"]
    world.submit()
    second = client.get(f"/tasks/?before={first.older}").context["page"]
    third = client.get(f"/tasks/?before={second.older}").context["page"]
    assert [task.uid for page in (first, second, third) for task in page.rows] == uids
    assert (first.newer, third.older) == (None, None)
    assert listed(client, f"/tasks/?after={third.newer}") == uids[2:4]


def test_queries_do_not_grow_with_rows(world, person):
    client = person("admin")

    def add_some():
        world.name += "x"
        world.define()
        world.script.otherwise = fails()
        for answer in (says("queued", id=world.name), HANG_UP):
            world.script.on("POST /jobs", answer)
            world.submit(tags=["a"])
            world.run(5)
        run = client.post("/tasks/bulk/preview/", {"action": "recheck", "scope": "matching"}).url
        client.post(run)
        return run

    def queries(run):
        counts = []
        for url in (
            "/",
            "/tasks/",
            "/tasks/uncertain/",
            "/tasks/bulk/",
            run,
            "/tasks/export.csv",
            "/tasks/export.jsonl",
        ):
            with CaptureQueriesContext(connection) as captured:
                response = client.get(url)
                assert response.status_code == 200
                assert downloaded(response) if response.streaming else response.content
            counts.append(len(captured))
        return counts

    few = queries(add_some())
    assert queries([add_some() for _ in range(4)][-1]) == few


def test_csv_cells_cannot_run(world, person):
    world.define()
    world.script.job(1, says("\t=2+2"))
    world.submit(reference='=HYPERLINK("x")', workload="é;=1")
    world.run(5)
    text = b"".join(downloaded(person("support").get("/tasks/export.csv"))).decode("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(text))
    assert (row["reference"], row["raw_status"]) == ('\'=HYPERLINK("x")', "'\t=2+2")
    assert '"é;=1"' in text


def test_an_export_is_sent_in_batches_and_follows_the_filters(tasks, person, monkeypatch):
    monkeypatch.setattr(exports, "BATCH", 1)
    monkeypatch.setattr(exports, "_KEYS_AT_ONCE", 2)
    chunks = downloaded(person("operator").get("/tasks/export.jsonl?exact_flags=none"))
    assert [tasks[json.loads(chunk)["id"]] for chunk in chunks] == ["going", "busy", "done"]


def test_support_exports_no_input_and_no_whole_reply(world, person):
    world.define(read={**DEFINITION["read"], "result": "body", "error": "body"})
    for number, word in enumerate(("succeeded", "failed"), 1):
        world.script.job(number, says(word, echo="a private prompt"))
        world.submit({"prompt": "a private prompt \ud800"})
    world.run(5)
    assert set(Task.objects.values_list("status", flat=True)) == {"succeeded", "failed"}
    assert b"".join(downloaded(person("operator").get("/tasks/export.jsonl"))).count(b"private prompt") == 4
    for extension in ("jsonl", "csv"):
        assert b"private" not in b"".join(downloaded(person("support").get(f"/tasks/export.{extension}")))


@pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL scans a table this small whatever its indexes")
@pytest.mark.parametrize(
    "query", ["error_code=busy", "raw_status=odd", "workload=veo", "workload=é&workload=a", "attention=yes"]
)
def test_filters_do_not_scan_the_tasks(tasks, query):
    ProviderState.objects.update(reads_paused=True)
    plan = TaskFilter(QueryDict(query)).tasks().order_by("-pk").values("pk").explain()
    assert "SCAN" not in plan
