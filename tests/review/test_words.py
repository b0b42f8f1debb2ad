import pytest

from tasks_app.config import words
from tasks_app.config.samples import samples_of
from tasks_app.models import Change, Provider
from tasks_app.providers.account import account_of
from tasks_app.review import changes
from tasks_app.rules.roles import COMMAND_LINE
from tests.support.caller import DEFINITION, SECRET
from tests.support.script import RESULT, says, succeeds

PAGE = "/checklist/words/acme/?word=Delivered"


def meaning(chosen):
    return {"meaning": chosen, "stamp": words.mapping_stamp(Provider.objects.get())}


def test_mapping_says_what_became_of_the_tasks_and_warns_of_a_missing_result(world, person):
    task = world.play(says("Delivered", output=RESULT))
    world.script.job(2, says("Baking"))
    world.submit()
    world.run(5)
    admin = person("admin")
    page = admin.get(PAGE).text
    assert "1 of the 1 reply looked at would give no result" in page and "<code>body.output</code>" in page
    assert "1 task had no result at the present path" in admin.post(PAGE, meaning("succeeded"), follow=True).text
    assert world.state(task) == "running result_missing"

    baking, stale = "/checklist/words/acme/?word=Baking", meaning("running")
    world.define(read=DEFINITION["read"] | {"result": "body.output"}, statuses={"succeeded": ["Delivered"]})
    assert (world.state(task), world.get(task)["result"]) == ("succeeded", RESULT)
    refused = admin.post(baking, stale)
    assert refused.status_code == 409 and 'value="running" required checked' in refused.text
    assert "now means running. 1 task will be read on." in admin.post(baking, meaning("running"), follow=True).text


def test_mapping_previews_then_settles_and_keeps_the_default_words_and_the_secret(world, person):
    task = world.play(succeeds("Delivered"), profile={"deadline": 20, "follow_up_for": 0})
    world.script.job(2, succeeds(" DELIVERED "))
    other = world.submit()
    world.run(30)
    admin = person("admin")

    page = admin.get(PAGE).text
    assert "2 tasks have this word" in page and task in page and "2 no longer watched" in page
    assert "cannot be undone" in page and "Suggested: <strong>succeeded" in page and " checked" not in page
    assert "unknown_status" in world.state(task)

    assert admin.post(f"{PAGE}&next=/tasks/", meaning("succeeded")).url == "/tasks/"
    assert [world.state(task), world.state(other), world.get(task)["result"]] == ["succeeded", "succeeded", RESULT]
    account = account_of(Provider.objects.get())
    assert account.secret == SECRET
    assert account.definition.statuses.succeeded == ["succeeded", "completed", "Delivered"]
    assert account.definition.statuses.meaning("processing") == "running"
    assert admin.post(PAGE, {"meaning": "failed"}).status_code == 409


def test_mapping_to_failed_sets_off_no_automatic_retry(world):
    task = world.play(says("oops", error={"code": "BUSY"}), profile={"auto_retry": True})
    world.run(5)
    changes.map_word(COMMAND_LINE, Provider.objects.get(), "oops", "failed")
    world.run(120)
    assert (world.state(task), len(world.script.submits)) == ("failed", 1)


def test_undo_takes_out_only_its_own_word_and_leaves_the_tasks_settled(world):
    task = world.play(succeeds("Delivered"))
    world.run(5)
    first = changes.map_word(COMMAND_LINE, Provider.objects.get(), "Delivered", "succeeded")
    changes.map_word(COMMAND_LINE, Provider.objects.get(), "shipped", "succeeded")
    changes.undo(COMMAND_LINE, first)
    assert account_of(Provider.objects.get()).definition.statuses.succeeded == ["succeeded", "completed", "shipped"]
    assert world.state(task) == "succeeded"


def test_only_an_admin_maps_and_only_to_a_meaning(world, person):
    world.play(says("Delivered"))
    world.run(5)
    assert person("support").get(PAGE).status_code == 403
    assert "Only an admin" in person("operator").get(PAGE).text
    assert person("operator").post(PAGE, {"meaning": "succeeded"}).status_code == 403
    assert person("admin").post(PAGE, {"meaning": "otherwise"}).status_code == 422
    assert not Change.objects.exists()
    assert person("admin").post(f"{PAGE}&next=//example.com/", meaning("running")).url.startswith("/tasks/")


@pytest.mark.parametrize(
    ("answer", "meaning"),
    [
        (says("SUCCEED"), "succeeded"),
        (says("cancelling"), "running"),
        (says("InQueue"), "queued"),
        (says("unsuccessful"), None),
        (says("completed_with_errors"), None),
        (succeeds("partially_completed"), None),
        (says("7"), None),
        (says("7", error={"code": "X"}), "failed"),
        (says("done", error={"code": "X"}), None),
        (succeeds("uploading"), "running"),
    ],
)
def test_a_meaning_is_suggested_only_where_word_and_reply_agree(world, answer, meaning):
    world.play(answer)
    world.run(2)
    assert words.suggest(Provider.objects.get(), answer.body["status"]).meaning == meaning


@pytest.mark.parametrize("keys", [{"result": "body"}, {"result": "{url: body.url}"}, {"error": "{all: body.errors}"}])
def test_an_expression_that_always_gives_something_suggests_no_ending(world, keys):
    world.play(says("phase-7"), read=DEFINITION["read"] | keys)
    world.run(2)
    assert words.suggest(Provider.objects.get(), "phase-7").meaning is None


def test_a_sample_of_the_word_follows_the_mapping_and_its_undo(world):
    world.define(samples={"odd": {"expect": "unknown", "body": '{"status": "baked", "result": 1}'}})
    change = changes.map_word(COMMAND_LINE, Provider.objects.get(), "baked", "succeeded")
    assert samples_of(Provider.objects.get())["odd"].expect == "succeeded"
    changes.undo(COMMAND_LINE, change)
    assert samples_of(Provider.objects.get())["odd"].expect == "unknown"
