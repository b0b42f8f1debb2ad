import pytest

from tasks_app.models import AuditEntry
from tests.desk.pages import words
from tests.support.forms import press
from tests.support.script import HANG_UP, Answer, fails, says, succeeds


def verdict(client):
    [health] = client.get("/").context["healths"]
    return health.verdict.label, health.verdict.side


def total_at(client, url):
    return client.get(url).context["total"]


def test_a_first_start_says_what_to_do(person):
    assert "Add a provider" in person("admin").get("/").text
    assert "An admin adds providers" in person("support").get("/tasks/").text


def test_every_count_opens_exactly_its_tasks(world, person):
    world.define({"deadline": 30})
    answers = [fails("BUSY"), fails("busy"), fails("BAD_INPUT"), says("failed"), says("Odd "), says("odd"), succeeds()]
    for number, answer in enumerate([*answers, says("running"), Answer(500)], 1):
        world.script.job(number, answer)
        world.submit()
        world.run(1)
    world.script.on("POST /jobs", HANG_UP)
    world.submit()
    world.run(120)
    client = person("operator")
    context = client.get("/").context
    groups = context["attention"].groups
    assert groups[0].flags == ("submit_uncertain",)
    assert all(step for group in groups for step, _ in group.next_steps)
    assert context["attention"].total == sum(group.count for group in groups) == 9
    counted = [(group.url, group.count) for group in groups]
    counted += [(it["url"], it["count"]) for it in (*context["outcomes"]["bars"], *context["outcomes"]["totals"])]
    assert [(url, total_at(client, url)) for url, _ in counted] == counted
    assert [total["count"] for total in context["outcomes"]["totals"]] == [1, 4, 0]


def test_a_failure_needs_attention_until_it_is_resubmitted_or_a_day_old(world, person):
    world.define()
    world.script.otherwise = fails()
    first, _ = world.submit(), world.submit()
    world.run(5)
    client = person("support")
    world.act(first, "resubmit")
    assert client.get("/").context["attention"].total == 1
    world.run(5)
    world.skip(86400)
    assert client.get("/").context["attention"].total == 0


def test_durations_run_from_acceptance_to_success(world, person):
    task = world.play(says("running"), says("running"), succeeds())
    world.run(30)
    [point] = person("support").get("/").context["durations"]["points"]
    assert point["median"] == (world.row(task).ended_at - world.row(task).accepted_at).total_seconds() > 4


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (says("running"), ("Healthy", "")),
        (Answer(503), ("Backing off", "them")),
        (Answer(401), ("Key rejected", "us")),
        (Answer(429, headers={"Retry-After": 300}), ("Throttled", "them")),
    ],
)
def test_them_or_us(world, person, answer, expected):
    world.define()
    world.script.otherwise = answer
    for _ in range(5):
        world.submit()
    world.run(30)
    client = person("support")
    assert verdict(client) == expected
    world.script.otherwise = says("running")
    world.run(400)
    assert verdict(client) == ("Healthy", "")


def test_submits_and_reads_are_paused_separately(world, person):
    world.play(says("running"))
    world.run(3)
    client = person("operator")
    assert person("support").post("/providers/acme/pause/", {"submits": "paused"}).status_code == 403
    client.post("/providers/acme/pause/", {"submits": "paused"})
    world.submit()
    reads = len(world.script.reads())
    world.run(30)
    assert len(world.script.submits) == 1
    assert len(world.script.reads()) > reads
    assert verdict(client) == ("Paused", "us")
    assert client.get("/").context["attention"].total == 1  # the one that is not sent
    assert "in line: submits are paused" in client.get("/tasks/").text

    press(client, client.get("/"), "Resume submits")
    press(client, client.get("/"), "Pause reads")
    reads = len(world.script.reads())
    world.run(60)
    assert (len(world.script.submits), len(world.script.reads())) == (2, reads)
    assert AuditEntry.objects.filter(actor="operator", subject="acme").count() == 3


def test_a_stale_page_does_not_end_a_later_pause_nor_claim_what_another_did(world, person):
    world.define()
    first, second = person("operator"), person("admin")
    running = first.get("/")
    paused = press(second, running, "Pause submits")
    assert "were already paused" in words(press(first, running, "Pause submits"))
    press(second, paused, "Resume submits")
    again = press(first, paused, "Resume submits")
    assert "were already resumed" in words(again) and "No task was waiting" not in words(again)
    press(second, running, "Pause submits")
    refused = press(first, paused, "Resume submits")
    assert "nothing was done" in words(refused) and verdict(first) == ("Paused", "us")
    press(second, running, "Pause reads")  # which has no bearing on the submits
    assert "Submits at acme are resumed" in words(press(first, refused, "Resume submits"))


def test_a_live_refresh_leaves_a_message_for_the_person(world, person):
    world.define()
    client = person("operator")
    client.post("/providers/acme/pause/", {"reads": "paused"})
    client.get("/", headers={"X-Live": "health"})
    assert "Reads at acme are paused." in client.get("/").text


@pytest.mark.parametrize("answer", [Answer(503), Answer(401), Answer(429, headers={"Retry-After": 300})])
def test_the_tasks_of_a_provider_in_trouble_need_attention_though_few_are_flagged(world, person, answer):
    world.define()
    world.script.otherwise = says("running")
    for _ in range(30):
        world.submit()
    world.run(10)
    world.script.otherwise = answer
    world.run(20)
    world.submit()
    client = person("operator")
    attention = client.get("/").context["attention"]
    assert attention.total == total_at(client, "/tasks/?attention=yes") == 31
    assert [total_at(client, group.url) for group in attention.groups] == [group.count for group in attention.groups]
    assert len([group for group in attention.groups if not group.status]) == 1
    world.script.otherwise = says("running")
    world.run(400)
    assert client.get("/").context["attention"].total == 0


def test_in_an_outage_no_task_is_said_to_be_going_well(world, person):
    world.define()
    world.script.otherwise = says("running")
    tasks = [world.submit() for _ in range(30)]
    world.run(10)
    world.script.otherwise = Answer(503)
    world.run(20)
    task = next(task for task in tasks if world.state(task) == "running")
    client = person("support")
    page = client.get(f"/tasks/{task}/")
    assert "failing across its tasks" in page.context["advice"].diagnosis
    assert "cannot get an update" in page.context["replies"][0].text
    assert "cannot get an update" in world.get(task)["message"]
    assert "Held: calls to the provider are failing" in client.get(f"/tasks/?q={task}").text
