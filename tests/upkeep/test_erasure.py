import json
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from random import Random

import pytest
from django.apps import apps
from django.db import connection

from dashboard.commands.upkeep import finish_erasures
from tasks_app.common.errors import Invalid
from tasks_app.config import samples
from tasks_app.db.tables import Table, Tally
from tasks_app.models import (
    AuditEntry,
    Call,
    Change,
    Decision,
    Erasure,
    Job,
    Payload,
    Provider,
    Review,
    StoredSample,
    Tag,
    Task,
)
from tasks_app.providers.account import account_of
from tasks_app.review.report import Answer as ReviewAnswer
from tasks_app.review.report import Proposal, Report
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.support import notes
from tasks_app.tasks import controls
from tasks_app.tasks.calls import PlannedCall, perform_now
from tasks_app.upkeep import erasure, portions, retention
from tasks_app.upkeep.selection import Selection
from tasks_app.web.upkeep import paging
from tests.integrations.test_webhooks import deliver, subscribe
from tests.support.caller import DEFINITION
from tests.support.script import Answer, fails, says, succeeds
from tests.support.stamps import stamp_beside

PRIVATE = "portrait-of-my-grandmother"
KEEPING = DEFINITION["read"] | {"keep": {"echo": "body.echo"}}


def erase(world, by, *values, **options):
    asked = erasure.preview(COMMAND_LINE, by, values, **options)
    erasure.start(COMMAND_LINE, asked, "request 12")
    world.run(1)
    return Erasure.objects.get(pk=asked.pk)


def tables_with(text):
    tables = [Table(model) for model in apps.get_models() if not model._meta.proxy]
    return {table.name for table in tables if text.encode() in b"".join(list(table.read(Tally())))}


def sqlite_files():
    """Through another process, since closing a file here would drop this one's locks on it."""
    database = Path(connection.settings_dict["NAME"])
    return subprocess.check_output(["cat", *database.parent.glob(f"{database.name}*")])


def erased():
    return set(Task.objects.exclude(erased_at=None).values_list("uid", flat=True))


@pytest.fixture
def echoed(world):
    """A task with two attempts, whose input has come back in every way that it can."""
    subscribe(world, Answer(400, f"cannot store {PRIVATE}".encode()))
    world.define(read=KEEPING)
    failure = says("failed", error={"code": f"no:{PRIVATE}", "message": PRIVATE})
    world.script.job(1, says("running", echo=PRIVATE), Answer(302, headers={"Location": f"/{PRIVATE}"}), failure)
    world.script.job(2, says("running", echo=PRIVATE), says("succeeded", result={"of": PRIVATE * 5000}))
    task = world.submit({"prompt": PRIVATE}, reference="Order-7")
    world.run(30)
    world.act(task, "retry", reason=f"They want {PRIVATE}.")
    world.run(30)
    deliver()
    notes.hand_over(COMMAND_LINE, world.row(task), f"About {PRIVATE}")
    samples.keep_call(COMMAND_LINE, Call.objects.filter(outcome="failed").first())
    proposal = Proposal(title="Keep errors", finding="", of="provider", edits=[], replay="", sureness=PRIVATE)
    answers = [
        ReviewAnswer(number=5, summary="Errors were lost.", proposals=[proposal]),
        ReviewAnswer(number=6, summary=PRIVATE, patterns=[("prompt", PRIVATE)], letter=PRIVATE),
    ]
    provider = Provider.objects.get()
    review = Review.objects.create(provider=provider, report=Report(tasks=1, answers=answers).model_dump_json())
    Change.objects.create(provider=provider, review=review, document=proposal.model_dump_json(), version=1)
    return task


def test_nothing_is_left_in_any_table_or_in_sqlites_files(world, echoed):
    assert len(tables_with(PRIVATE)) >= 10
    assert erase(world, "reference", " ORDER-7 ", with_notes=True).ended_at
    assert tables_with(PRIVATE) == set()
    assert connection.vendor != "sqlite" or PRIVATE.encode() not in sqlite_files()
    assert Report.model_validate_json(Review.objects.get().report).answers[0].summary == "Errors were lost."
    record = AuditEntry.objects.filter(action__startswith="erasure").order_by("pk").values_list("detail", flat=True)
    assert list(record) == ["1 by reference, with their notes. request 12", "1 erased."]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="about SQLite's file")
@pytest.mark.parametrize("small", [True, False])
def test_the_copies_that_sqlite_leaves_when_it_moves_rows_go_too(world, person, monkeypatch, small):
    monkeypatch.setattr(erasure, "LARGEST_REWRITTEN_WHILE_RUNNING", 10**9 if small else 0)
    gone, kept = world.play(succeeds()), world.submit()
    world.run(5)
    random, ids = Random(1), [world.row(gone).pk, *[world.row(kept).pk] * 9]
    bodies = [(random.choice(ids), number, random.randint(3, 50)) for number in range(8000)]
    Payload.objects.bulk_create(
        Payload.of(pk, "reply", f"<task {pk}: {number}>" * repeats, private=number % 2)
        for pk, number, repeats in bodies
    )
    Payload.objects.filter(private=False, text__startswith="<").delete()  # which makes SQLite merge pages
    page = f"/erasures/{erase(world, 'id', gone).pk}/"
    assert ("fragments can remain" in person("admin").get(page).text) != small
    assert ("Done" in person("admin").get("/erasures/").text) == small
    with closing(sqlite3.connect(connection.settings_dict["NAME"], isolation_level=None)) as backup:
        backup.executescript("BEGIN; SELECT count(*) FROM tasks_app_task")  # which keeps the old pages in the file
        finish_erasures()
    assert erasure.awaiting_compaction().exists() != small
    finish_erasures()  # as at a start
    assert "fragments can remain" not in person("admin").get(page).text
    assert set(re.findall(rb"<task (\d+):", sqlite_files())) == {str(ids[-1]).encode()}


def test_only_a_recheck_that_quotes_a_failed_read_loses_its_explanation(world):
    world.define()
    world.script.job(1, Answer(503), says("running"), says("running"), succeeds())
    task = world.watch("job-1")
    for _ in range(3):
        world.act(task, "recheck")
    world.run(60)
    explanations = Decision.objects.order_by("pk").values_list("explanation", flat=True)
    assert "HTTP 503" in explanations[0]
    explanations.filter(pk=Decision.objects.earliest("pk").pk).update(explanation=f"In other words: {PRIVATE}")
    erase(world, "id", task)
    assert list(explanations) == [
        "A call failed, and the details were erased on request.",
        "Now running.",
        "Nothing has changed.",
    ]


def test_notes_and_reasons_stay_unless_chosen(world, echoed):
    erase(world, "id", echoed)
    assert tables_with(PRIVATE) == {"tasks_app_note", "tasks_app_decision"}


def test_the_api_and_the_pages_say_that_it_was_erased(world, echoed, person):
    erase(world, "id", echoed)
    task = world.get(echoed)
    assert (task["status"], task["input"], task["result"], bool(task["erased_at"])) == ("succeeded", None, None, True)
    assert all(poll["body_dropped"] for poll in world.rows(echoed, "polls"))
    assert all(event["task"]["erased_at"] for event in world.ok("GET", "/events")["items"])
    operator = person("operator")
    assert "erased on request" in operator.get(f"/tasks/{echoed}/").text
    assert "erased on request" in operator.get(f"/tasks/{echoed}/calls/{Call.objects.last().pk}/").text
    assert operator.get(f"/tasks/{echoed}/resubmit/").status_code == 200


def test_an_erased_task_is_never_sent_or_read_again(world):
    task = world.play(fails())
    world.run(5)
    erase(world, "id", "JOB-1")
    seen = len(world.script.seen)
    assert {world.refusal(task, action) for action in ("retry", "resubmit", "recheck")} == {"erased"}
    controls.hint(Provider.objects.get(), "job-1")
    world.run(60)
    assert len(world.script.seen) == seen


def test_a_read_that_was_in_flight_brings_nothing_back(world):
    task = world.play(fails(), says("succeeded", result=PRIVATE, echo=PRIVATE), read=KEEPING)
    world.run(5)
    row = world.row(task)
    report = perform_now(PlannedCall.about(row, account_of(row.provider), CallKind.READ, Cause.RECHECK))
    erase(world, "id", task)
    world.record(report)
    assert tables_with(PRIVATE) == set()


def test_an_unfinished_task_is_sent_whole_and_erased_when_it_ends(world):
    world.define()
    world.script.job(1, says("running"), says("running"), says("succeeded", result=PRIVATE))
    task = world.submit({"prompt": PRIVATE})
    asked = erase(world, "id", task)
    assert (asked.ended_at, erased()) == (None, set())
    Job.objects.all().delete()  # as after too many failures
    retention.prune()
    world.run(30)
    assert world.script.submits[0].json == {"prompt": PRIVATE}
    assert Erasure.objects.get().ended_at
    assert tables_with(PRIVATE) == set()


def test_only_whole_values_of_the_chosen_kind_match(world):
    world.define()
    world.script.otherwise = succeeds()
    mine = world.submit(reference="anna", tags=["Ärzte"], role="client")
    world.submit(reference="annabel", tags=["anna"])
    world.submit(reference="job-1")
    world.run(5)
    provider_task_id = world.get(mine)["provider_task_id"]
    for by, value in [("reference", "Anna"), ("tag", "ärzte"), ("token", "CLIENT"), ("id", provider_task_id)]:
        assert [task.uid for task in Selection.of(erasure.preview(COMMAND_LINE, by, [value])).tasks] == [mine]
    with pytest.raises(Invalid, match=r"no task has the reference “ann”$"):
        erasure.preview(COMMAND_LINE, "reference", ["anna", "ann"])


def test_it_follows_resubmits_even_after_the_preview_but_takes_no_other_new_task(world):
    world.define()
    world.script.otherwise = fails()
    first = world.submit(reference="anna")
    world.run(5)
    second = world.act(first, "resubmit")["id"]
    world.run(5)
    assert len(Selection.of(erasure.preview(COMMAND_LINE, "id", [second])).ids) == 2
    asked = erasure.preview(COMMAND_LINE, "reference", ["anna"])
    third = world.act(second, "resubmit")["id"]
    world.submit(reference="anna")
    erasure.start(COMMAND_LINE, asked, "request 12")
    world.run(30)
    assert erased() == {first, second, third}


def test_a_tokens_task_that_someone_else_resubmitted_takes_its_successor_along(world, person):
    world.define()
    world.script.otherwise = fails()
    first = world.submit(role="operator")
    world.run(5)
    second = world.act(first, "resubmit")["id"]
    world.run(5)
    admin = person("admin")
    preview = admin.post("/erasures/", {"by": "token", "values": "operator"}, follow=True)
    assert "Erase 2 tasks for good" in preview.text and "token:operator" in preview.text
    why = [(task.uid, reason) for task, reason in preview.context["rows"]]
    assert why == [(second, f"A resubmit of {first}"), (first, "Belongs to the token")]
    page = preview.request["PATH_INFO"]
    started = admin.post(page, {"reason": "request 12"} | stamp_beside(preview, "for good"), follow=True)
    assert started.context["left"] == 2
    world.run(1)
    assert (erased(), admin.get(page).context["left"]) == ({first, second}, 0)


def test_another_tasks_sample_stays(world):
    world.play(fails())
    other = world.submit()
    world.script.job(2, succeeds())
    world.run(5)
    for call in Call.objects.filter(kind="read"):
        samples.keep_call(COMMAND_LINE, call)
    erase(world, "id", other)
    assert [json.loads(sample.document)["expect"] for sample in StoredSample.objects.all()] == ["failed"]


def test_the_preview_erases_nothing_and_needs_a_reason_and_goes_stale(world, person):
    task = world.play(succeeds())
    world.run(5)
    admin = person("admin")
    assert "no task has the id" in admin.post("/erasures/", {"by": "id", "values": "lw_0"}).text
    preview = admin.post("/erasures/", {"by": "id", "values": f"\ufeff{task}\r\n\r\n"}).url
    assert "Erase 1 task for good" in admin.get(preview).text
    assert admin.post(preview, {"reason": " "}).status_code == 422
    world.run(3700)
    assert "over an hour old" in admin.post(preview, {"reason": "request 12"}).text
    world.run(20)
    assert not erased()


def test_a_resubmit_since_the_page_was_opened_is_shown_before_anything_is_erased(world, person):
    first, admin = world.play(fails()), person("admin")
    world.run(5)
    preview = admin.post("/erasures/", {"by": "id", "values": first}).url
    form = {"reason": "request 12"} | stamp_beside(admin.get(preview), "for good")
    world.act(first, "resubmit")
    refused = admin.post(preview, form)
    assert (refused.status_code, Erasure.objects.get().started_at) == (409, None)
    assert "Erase 2 tasks for good" in refused.text and "request 12" in refused.text
    assert admin.post(preview, form | stamp_beside(refused, "for good")).status_code == 302
    assert "already been started" in person("admin", "kim").post(preview, form, follow=True).text


def test_after_the_start_only_a_resubmit_adds_a_task_and_is_counted_apart(world, monkeypatch):
    monkeypatch.setattr(portions, "ROWS", 2)
    world.define()
    world.script.otherwise = fails()
    bystander, *tagged = [world.submit(tags=tags) for tags in ([], ["anna"], ["anna"], ["anna"])]
    world.run(5)
    erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "tag", ["anna"]), "request 12")
    Tag.objects.filter(task__uid=tagged[0]).update(task=world.row(bystander))
    later = world.act(tagged[1], "resubmit")["id"]
    world.run(30)
    assert erased() == {*tagged, later}
    assert (
        AuditEntry.objects.get(action="erasure.finished").detail == "4 erased, 1 of them resubmitted after the start."
    )


def test_every_task_of_a_preview_can_be_reached_and_newer_ones_are_pointed_out(world, person, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_SIZE", 2)
    world.define()
    tasks, admin = [world.submit(reference="anna") for _ in range(3)], person("admin")
    preview = admin.post("/erasures/", {"by": "reference", "values": "anna"}).url
    world.submit(reference="anna")
    pages = [admin.get(preview, {"page": number}) for number in (1, 2)]
    assert [task.uid for page in pages for task, _ in page.context["rows"]] == tasks[::-1]
    assert "?page=2" in pages[0].text and "1 more task came after this preview" in pages[0].text


def test_a_task_that_is_abandoned_as_advised_is_erased_at_once_and_no_longer_read(world):
    task = world.play(says("running"))
    world.run(5)
    erase(world, "id", task)
    world.act(task, "abandon", reason="To be erased")
    world.run(12)
    assert erased() == {task} and Erasure.objects.get().ended_at
    seen = len(world.script.seen)
    world.run(900)
    assert len(world.script.seen) == seen
