import pytest

from tasks_app.models import AuditEntry, HandOver
from tests.desk.pages import HTMX, words
from tests.support.script import fails


@pytest.fixture
def task(world, person):
    uid = world.play(fails())
    world.run(2)
    person("support").post(f"/tasks/{uid}/hand-over/", {"text": "please retry"})
    return uid


def mark_handled(client, task, dialog):
    sent = {"text": "my answer", "stamp": dialog.context["asked_stamp"]}
    return client.post(f"/tasks/{task}/handled/", sent, headers=HTMX)


@pytest.mark.parametrize(("handled_first", "then"), [(True, "hand-over"), (False, "hand-over"), (False, "note")])
def test_a_stale_mark_as_handled_is_refused_and_shows_what_is_new(task, person, handled_first, then):
    operator = person("operator")
    stale = operator.get(f"/tasks/{task}/handled/", headers=HTMX)
    assert "please retry" in words(stale)
    if handled_first:
        assert mark_handled(person("admin"), task, stale).status_code == 200
    person("support").post(f"/tasks/{task}/{then}/", {"text": "now they want a refund"})
    refused = mark_handled(operator, task, stale)
    assert refused.status_code == 422 and HandOver.objects.exists()
    assert all(text in words(refused) for text in ("has changed", "now they want a refund", "my answer"))
    assert mark_handled(operator, task, refused).status_code == 200 and not HandOver.objects.exists()


def test_ones_own_note_does_not_make_it_stale_and_both_steps_are_on_the_audit_log(task, person):
    operator = person("operator")
    dialog = operator.get(f"/tasks/{task}/handled/", headers=HTMX)
    operator.post(f"/tasks/{task}/note/", {"text": "looking"})
    assert mark_handled(operator, task, dialog).status_code == 200
    entries = AuditEntry.objects.filter(subject=task).order_by("id")
    assert [entry.action for entry in entries] == ["task.handed_over", "task.marked_as_handled"]
    log = words(person("admin").get("/audit/?kind=task"))
    assert "handed over" in log.lower() and "please retry" not in log
