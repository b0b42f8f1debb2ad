import io
import json

import openpyxl
import pytest

from tasks_app.batches import making, pace, rest, storing
from tasks_app.batches.checking import Item, NewBatch
from tasks_app.common.errors import Invalid
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.models import Batch, BatchRow, IdempotencyKey, Job, Retention, Task, Upload, clock
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.tasks import restores
from tasks_app.upkeep import erasure, retention
from tests.integrations.receiver import deliver, subscribe
from tests.money.support import COST, DAY, VIDEO, assert_books_balance, token
from tests.support.caller import KEYED_SUBMIT
from tests.support.limited import LimitedProvider
from tests.support.script import Answer, says
from tests.upkeep.conftest import no_rest_between_portions  # noqa: F401

SHEET = b"reference,prompt,seconds\nA-1,a private kite,2\nA-2,a heron,2\nA-3,a wren,2\n"
CSV = {"Content-Type": "text/csv"}


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def provider(world, monkeypatch):
    monkeypatch.setattr(pace, "ROWS", 2)
    monkeypatch.setattr(pace, "TASKS", 2)
    monkeypatch.setattr(pace, "_REST", 0)
    world.script = LimitedProvider()
    world.define(cost=COST)
    return world.script


def order(count=5, **options):
    return {"provider": "acme", "items": [{"input": VIDEO | {"n": n}} for n in range(count)], **options}


def post(world, body=None, path="/batches", **options):
    """The batch's id, or the code of the refusal."""
    reply = world.api("POST", path, body or order(), **options).json()
    return reply.get("id") or reply["code"]


def counts(world, batch):
    found = world.ok("GET", f"/batches/{batch}")
    numbers = found["counts"] | {name: found[name] for name in ("unreleased", "discarded", "deleted")}
    assert sum(numbers.values()) == found["total"]
    return {name: count for name, count in numbers.items() if count}


def finishes(world, **options):
    return [it["batch"] for it in world.ok("GET", "/events?type=batch.finished", **options)["items"]]


def tasks_of(world, query):
    return world.ok("GET", f"/tasks?{query}")["items"][::-1]


def crash(monkeypatch, module, name, attempt):
    def dying(*arguments, **options):
        raise Crash

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(module, name, dying)
        attempt()


def create(count=5, key="", **options):
    items = [Item(VIDEO | {"n": n}) for n in range(count)]
    return storing.create_batch(COMMAND_LINE, NewBatch("acme", items, **options), key)[0]


def test_a_batch_runs_in_order_and_has_one_event_with_a_task_for_older_programs(world, provider):
    subscribe(world, Answer(200, {}))
    batch = post(world, order(tags=["shop"], priority=3, reference="all"), role="client")
    assert counts(world, batch) == {"pending": 5}
    world.run(30)
    assert provider.accepted() == [0, 1, 2, 3, 4]
    tasks = tasks_of(world, f"batch={batch}&tag=Shop&reference=ALL")
    assert [(it["batch"], it["batch_row"], it["priority"]) for it in tasks] == [(batch, n, 3) for n in range(5)]
    assert [tasks_of(world, query) for query in ("batch=lwb_0", "tag=sho", "reference=al")] == [[]] * 3
    last = world.ok("GET", "/events?limit=500", role="client")["items"][-1]
    assert (last["type"], last["task"]["status"], last["batch"]["terminal"]) == ("batch.finished", "succeeded", True)
    assert [it["cost"] for it in finishes(world)] == [{"amount": "1.00", "estimated": True}]
    deliver()
    delivered = world.ok("GET", "/webhooks")["items"][0]["name"]
    log = world.ok("GET", f"/webhooks/{delivered}/deliveries?state=delivered")["items"]
    assert [it["event_type"] for it in log].count("batch.finished") == 1
    assert not Job.objects.filter(function=making.finish_making.path).exists()
    assert_books_balance()


def test_a_client_sees_only_its_own(world):
    post(world, role="client")
    other = token()
    assert world.ok("GET", "/batches", token=other)["items"] == []
    assert len(world.ok("GET", "/batches", role="client")["items"]) == 1
    world.run(30)
    assert finishes(world, token=other) == []


def test_a_resubmit_stands_for_its_row_and_brings_no_second_event(world):
    body = order(2)
    body["items"][1]["input"]["fails"] = True
    batch = post(world, body)
    world.run(30)
    assert counts(world, batch) == {"succeeded": 1, "failed": 1}
    again = world.act(tasks_of(world, "status=failed")[0]["id"], "resubmit", input=VIDEO)
    assert (again["batch"], again["batch_row"]) == (batch, 1)
    assert counts(world, batch) == {"succeeded": 1, "pending": 1}
    assert not world.ok("GET", f"/batches/{batch}")["terminal"]
    world.run(30)
    assert counts(world, batch) == {"succeeded": 2}
    assert [(it["terminal"], it["cost"]["amount"]) for it in finishes(world)] == [(True, "0.60")]


def test_an_original_that_succeeds_after_all_stands_for_its_row(world):
    world.define({"deadline": 15})
    world.script.on("GET /jobs/job-1", says("running"))
    batch = post(world, order(1))
    world.run(20)
    world.act(Task.objects.get().uid, "abandon", reason="it is stuck")
    world.act(Task.objects.get().uid, "resubmit", input=VIDEO | {"fails": True}, reason="it is stuck")
    world.script.on("GET /jobs/job-1", says("succeeded", result=1))
    world.run(900)
    assert sorted(Task.objects.values_list("status", flat=True)) == ["failed", "succeeded"]
    assert counts(world, batch) == {"succeeded": 1}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"items": []}, "items: must have"),
        ({"items": [{"input": 1}] * 50_001}, "50,000 at most"),
        ({"items": [{"input": VIDEO}, {"input": None}]}, "items.1: input: is required"),
        ({"items": [{"input": VIDEO}, {"input": {"$file": "lwf_0"}}]}, "items.1: input: names the file"),
        ({"items": [{"input": VIDEO, "reference": "x" * 256}]}, "items.0: reference: is longer"),
        ({"items": [{"prompt": "a kite"}]}, "items.0.prompt: unknown key"),
        ({"first": 0}, "first:"),
        ({"priority": 101}, "priority:"),
        ({"profile": "none"}, "profile:"),
        ({"dryrun": True}, "dryrun: unknown key"),
    ],
)
def test_a_fault_is_named_and_nothing_is_stored(world, change, named):
    reply = world.api("POST", "/batches", order() | change)
    assert (reply.status_code, named in reply.json()["message"]) == (422, True), reply.text
    assert not Batch.objects.exists()


def test_a_file_takes_its_options_from_the_query(world):
    path = "/batches?provider=acme&tags=a,b&tags=c&first=2&expires_in=60&types=seconds:number"
    dry = world.ok("POST", f"{path}&dry_run=true", SHEET, headers=CSV)
    assert (dry["total"], dry["estimate"], dry["unpriced"]) == (3, "0.30", 0)
    item = {"input": {"prompt": "a heron", "seconds": 2}, "reference": "A-2", "line": 3, "estimate": "0.10"}
    assert dry["items"][1] == item
    for unclear in ("dry_run", "dryrun=true", "workload=a&workload=b"):
        assert post(world, SHEET, f"{path}&{unclear}", headers=CSV) == "invalid"
    assert not Batch.objects.exists()
    assert counts(world, post(world, SHEET, path, headers=CSV)) == {"pending": 2, "unreleased": 1}
    assert [it["tags"] for it in tasks_of(world, "")] == [["a", "b", "c"]] * 2
    assert Task.objects.filter(expires_at__gt=clock.now()).count() == 2


def test_a_workbook_is_known_by_its_name_and_keeps_its_cells(world):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for cells in (["prompt", "seconds"], ["a kite", 2]):
        book.active.append(cells)
    book.save(file)
    headers = {"Content-Type": "application/octet-stream"}
    post(world, file.getvalue(), "/batches?provider=acme&name=Monday.xlsx", headers=headers)
    assert [it["input"] for it in tasks_of(world, "")] == [{"prompt": "a kite", "seconds": 2}]
    row = BatchRow.objects.get()
    assert (row.line, row.cells, row.batch.columns) == (2, ["a kite", "2"], [["prompt", "text"], ["seconds", "number"]])


def test_a_repeat_gets_its_batch_and_after_a_restore_the_same_keys(world):
    headers = {"Idempotency-Key": "monday"}
    batch = post(world, headers=headers)
    repeat = world.api("POST", "/batches", order(), headers=headers)
    assert (repeat.status_code, repeat.json()["id"]) == (200, batch)
    assert post(world, order(4), headers=headers) == "idempotency_key_reused"
    assert post(world, {"provider": "acme", "input": VIDEO}, "/tasks", headers=headers) == "idempotency_key_reused"
    keys = list(Task.objects.order_by("pk").values_list("key", flat=True))
    for lost in (Task, IdempotencyKey, Batch):
        lost.objects.all().delete()
    post(world, headers=headers)
    assert list(Task.objects.order_by("pk").values_list("key", flat=True)) == keys
    assert len(set(keys)) == 5


def test_of_two_that_come_at_once_under_one_key_one_is_stored(world, monkeypatch):
    write_rows = storing._write_rows

    def overtaken(batch, rows):
        monkeypatch.setattr(storing, "_write_rows", write_rows)
        write_rows(batch, rows)
        create(key="monday")

    monkeypatch.setattr(storing, "_write_rows", overtaken)
    assert create(key="monday") == Batch.objects.get()
    assert (Task.objects.count(), BatchRow.objects.count()) == (5, 5)


def test_a_tokens_limits_hold_for_the_whole_batch(world):
    bot = token(budget="1/day")
    assert [post(world, order(6, dry_run=dry), token=bot) for dry in (True, False)] == ["over_budget"] * 2
    assert post(world, order() | {"items": [{"input": VIDEO}, {"input": {}}]}, token=bot) == "no_price"
    assert (Batch.objects.count(), BatchRow.objects.count()) == (0, 0)
    batch = post(world, order(6, first=3), token=bot)
    assert post(world, {"estimate": "0.6"}, f"/batches/{batch}/release", token=bot) == "over_budget"
    assert world.api("POST", f"/batches/{batch}/release").json()["code"] == "over_budget"  # whoever asks
    assert counts(world, batch) == {"pending": 3, "unreleased": 3}
    assert_books_balance()
    world.name = "other"
    world.define()
    assert post(world, token=token("narrow", providers=["other"])) == "provider_not_allowed"


def test_the_rest_goes_only_at_the_price_that_was_shown(world):
    batch = create(first=3)
    world.run(30)
    shown = rest.price_of_the_rest(batch)
    assert finishes(world) == []
    world.define(cost=COST | {"prices": {"*": 1}})
    with pytest.raises(ChangedMeanwhile):
        rest.release(COMMAND_LINE, batch, shown.stamp)
    path = f"/batches/{batch}/release"
    assert post(world, {"estimate": "0.40"}, path) == "price_changed"
    assert world.ok("GET", f"/batches/{batch}")["rest"]["estimate"] == "4.00"
    assert [post(world, {"estimate": "4.00"}, path) for _ in range(2)] == [batch.uid, "nothing_unreleased"]
    assert_books_balance()
    world.run(30)
    assert [(it["counts"]["succeeded"], it["cost"]["amount"]) for it in finishes(world)] == [(5, "4.60")]


@pytest.mark.parametrize("by", ["a caller", "time"])
def test_discarding_the_rest_deletes_it_and_finishes_the_batch(world, by):
    batch = post(world, order(first=1))
    world.run(30)
    if by == "time":
        world.skip(31 * DAY)
        retention.prune()
    else:
        world.ok("POST", f"/batches/{batch}/discard")
    assert counts(world, batch) == {"succeeded": 1, "discarded": 4}
    assert (len(finishes(world)), BatchRow.objects.count()) == (1, 1)


def test_cancelling_leaves_only_what_is_running(world, provider):
    world.define(cost=COST, max_running=1)
    batch = post(world, order(6, first=4), role="client")
    world.run()
    assert world.ok("POST", f"/batches/{batch}/cancel", role="client")["cancelled"] == 3
    assert finishes(world) == []
    world.run(30)
    assert counts(world, batch) == {"succeeded": 1, "cancelled": 3, "discarded": 2}
    assert (len(provider.jobs), len(finishes(world))) == (1, 1)
    assert_books_balance()


def test_a_crash_before_the_release_stores_nothing(world, monkeypatch):
    crash(monkeypatch, storing.repeats, "remember", create)
    assert (world.ok("GET", "/batches")["items"], Task.objects.count()) == ([], 0)
    assert_books_balance()
    world.skip(2 * 3600)
    retention.prune()
    assert (Batch.objects.count(), BatchRow.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("then", "expected"), [("nothing", {"succeeded": 5}), ("cancel", {"cancelled": 1, "discarded": 4})]
)
def test_after_a_crash_past_the_release_a_job_makes_the_tasks(world, monkeypatch, then, expected):
    crash(monkeypatch, making, "make", create)
    batch = Batch.objects.get()
    assert (Task.objects.count(), counts(world, batch)) == (1, {"pending": 5})
    if then == "cancel":
        rest.cancel_unsent(COMMAND_LINE, batch)
    world.run(60)
    assert (counts(world, batch), len(finishes(world))) == (expected, 1)
    assert_books_balance()


@pytest.mark.parametrize("is_keyed", [False, True])
def test_after_a_restore_no_row_is_paid_for_twice(world, provider, monkeypatch, is_keyed):
    world.define(**{"submit": KEYED_SUBMIT} if is_keyed else {})
    crash(monkeypatch, making, "make", lambda: create(first=3))
    restores.after_restoring_a_backup(clock.now())
    world.run(60)
    assert counts(world, Batch.objects.get()) == {"succeeded" if is_keyed else "pending": 3, "discarded": 2}
    assert len(provider.jobs) == (3 if is_keyed else 0)


def test_an_upload_is_kept_for_the_rows_that_wait(world, provider):
    items = [{"input": VIDEO}, {"input": VIDEO | {"clip": world.upload("kite.txt", b"kite", role="client")}}]
    batch = post(world, order(first=1) | {"items": items}, role="client")
    world.skip(8 * DAY)
    retention.prune()
    world.ok("POST", f"/batches/{batch}/release", role="operator")
    world.run(30)
    assert provider.accepted("clip")[1].endswith("base64,a2l0ZQ==")
    assert not Upload.objects.get().batch_uses.exists()


def test_an_erased_tasks_cells_are_gone_and_unsent_rows_are_not_overlooked(world, monkeypatch):
    monkeypatch.setattr(erasure, "_scrub", lambda erasure: True)  # which cannot be done in a test's transaction
    batch = post(world, SHEET, "/batches?provider=acme&first=2", headers=CSV)
    world.run(30)
    with pytest.raises(Invalid, match=batch):
        erasure.preview(COMMAND_LINE, "reference", ["a-3"])
    erasure.start(COMMAND_LINE, erasure.preview(COMMAND_LINE, "reference", ["A-1"]), "asked for")
    world.run(1)
    stored = json.dumps(list(BatchRow.objects.values_list("cells", "input")))
    assert ("private" in stored, "heron" in stored) == (False, True)


def test_retention_takes_rows_with_their_tasks_and_leaves_the_cost_and_the_key(world):
    body, headers = order(3, first=2), {"Idempotency-Key": "monday"}
    body["items"][0]["input"]["fails"] = True
    batch = post(world, body, headers=headers)
    world.run(30)
    retention.set_policy(COMMAND_LINE, Retention(succeeded_days=1, unsuccessful_days=10))
    world.skip(2 * DAY)
    retention.prune()
    assert counts(world, batch) == {"failed": 1, "succeeded": 1, "unreleased": 1}
    world.ok("POST", f"/batches/{batch}/discard")
    world.skip(2 * DAY)
    retention.prune()
    assert (counts(world, batch), BatchRow.objects.count()) == ({"failed": 1, "deleted": 1, "discarded": 1}, 1)
    assert world.ok("GET", f"/batches/{batch}")["cost"]["amount"] == "0.40"
    world.skip(10 * DAY)
    for _ in range(2):
        retention.prune()
    assert post(world, body, headers=headers) == "batch_deleted"
