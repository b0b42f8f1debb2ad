from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from tasks_app.accounts import refusals
from tasks_app.models import AuditEntry, Decision
from tasks_app.rules.roles import COMMAND_LINE
from tests.access.people import PASSWORD, browser_of, log_in, person


def lines(admin, **filters):
    return [(line.actor, line.action, line.subject) for line in admin.get("/audit/", filters).context["lines"]]


def test_settings_and_decisions_are_one_list_that_can_be_filtered(world, admin):
    world.define()
    task = world.submit(reference="Order 7")
    world.skip(60)
    moment = timezone.now().isoformat()
    world.api("POST", f"/tasks/{task}/retry", {}, token=world.token("operator", "Ops"))
    world.skip(60)
    world.act(task, "abandon", reason="Sent by mistake")
    retry, abandon = ("token:Ops", "Retry", task), ("token:admin", "Abandon", task)
    assert lines(admin)[:3] == [abandon, retry, ("token:admin", "Provider saved", "acme")]
    assert "Sent by mistake" in admin.get("/audit/").text
    assert lines(admin, who=" ops ") == lines(admin, who="TOKEN:ops") == lines(admin, refused="on") == [retry]
    assert lines(admin, kind="task") == lines(admin, about="order 7") == lines(admin, since=moment) == [abandon, retry]
    assert lines(admin, kind="profile", about="ACME", until=moment) == [("token:admin", "Profile saved", "acme")]


def test_pages_miss_and_repeat_nothing_when_rows_share_an_instant_or_arrive_meanwhile(world, admin):
    world.define()
    row = world.row(world.submit())
    for number in range(80):
        at = timezone.now() + timedelta(seconds=number // 35)
        AuditEntry.objects.create(at=at, actor="a", action="user.created", subject="x")
        Decision.objects.create(at=at, actor="a", action="retry", task=row, allowed=True, attempt=1)
    seen, before = [], ""
    while not seen or before:
        page = admin.get("/audit/", {"who": "a", "before": before}).context
        seen, before = seen + [line.cursor for line in page["lines"]], page["older"]
        AuditEntry.objects.create(at=timezone.now() + timedelta(hours=1), actor="a", action="user.created", subject="x")
    assert len(seen) == len(set(seen)) == 160
    assert seen == sorted(seen, reverse=True)


def test_logins_are_recorded_but_no_flood_and_no_unknown_name(admin):
    person("operator")
    browser = Client()
    browser.post("/login/", {"username": "Operator", "password": PASSWORD})
    browser.post("/logout/")
    log_in("a-password-typed-as-the-name")
    for _ in range(12):
        log_in("OPERATOR", "a guess")
    actions = [action for _, action, _ in reversed(lines(admin, kind="login", about="operator"))]
    assert actions == ["Logged in", "Logged out", *["Login failed"] * 4, "Locked out"]
    assert "a-password-typed" not in admin.get("/audit/").text


@pytest.mark.parametrize("query", ["before=x", "before=1-2-3", "since=soon", "until=0001-01-01", "who=%00", "kind=x"])
def test_a_bad_filter_is_named(admin, query):
    assert admin.get(f"/audit/?{query}").status_code == 422


def test_what_a_role_does_not_allow_is_listed(world, admin):
    world.define()
    task, token = world.submit(), world.token("support", "Desk")
    assert browser_of("support").post(f"/tasks/{task}/cancel/").status_code == 403
    for method, path in [("POST", f"/tasks/{task}/retry"), ("DELETE", "/webhooks/ours")]:
        assert world.api(method, path, {}, token=token).status_code == 403
    assert (
        lines(admin, refused="on")
        == lines(admin, kind="access")
        == [
            ("token:Desk", "Not allowed", "DELETE /api/v1/webhooks/ours"),
            ("token:Desk", "Not allowed", f"POST /api/v1/tasks/{task}/retry"),
            ("support", "Not allowed", f"POST /tasks/{task}/cancel/"),
        ]
    )


def test_a_client_in_a_loop_does_not_flood_the_log(world):
    token, listed = world.token("client"), AuditEntry.objects.filter(action=refusals.ACTION)
    for _ in range(3):
        world.api("GET", "/webhooks", token=token)
    assert listed.count() == 1
    for number in range(30):
        world.api("GET", f"/webhooks/{number}", token=token)
    assert listed.count() == refusals.MOST_AN_HOUR
    assert "no more than that are listed" in listed.latest("pk").detail
    world.skip(3601)
    world.api("GET", "/webhooks", token=token)
    assert listed.count() == refusals.MOST_AN_HOUR + 1


def test_an_entry_about_a_task_links_to_it_and_is_found_by_its_reference(world, admin):
    world.define()
    task = world.submit(reference="Order 7")
    AuditEntry.record(COMMAND_LINE, "task.handed_over", task)
    assert lines(admin, kind="task", about="order 7") == [("command line", "Task handed over", task)]
    assert f'href="/tasks/{task}/"' in admin.get("/audit/").text
