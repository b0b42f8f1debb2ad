import pytest

from tasks_app.models import HandOver, ProviderState, Task
from tests.desk.pages import HTMX, confirm, hidden_fields, words
from tests.support.script import HANG_UP, Answer, fails, says, succeeds


@pytest.fixture
def press(person):
    def post(task, action, role="operator", **fields):
        return confirm(person(role), f"/tasks/{task}/{action}/", fields, headers=HTMX)

    return post


def test_a_recheck_says_whether_the_status_advanced_or_how_long_it_has_stood(world, press):
    task = world.play(says("queued"), says("queued"), says("processing"), Answer(503), profile={"max_delay": 1})
    world.run(1)
    world.skip(90)
    assert "No change: it has been queued for 1 min 30 s." in words(press(task, "recheck", "support"))
    assert "advanced from queued to running (“processing”)" in words(press(task, "recheck", "support"))
    assert "The read failed: HTTP 503" in words(press(task, "recheck", "support"))


def test_what_spends_money_says_so_first_and_opening_it_spends_nothing(world, person):
    task = world.play(fails())
    world.run(2)
    for action in ("retry", "resubmit"):
        assert "billed anew" in words(person("operator").get(f"/tasks/{task}/{action}/", headers=HTMX))
        assert "billed anew" in words(person("operator").get(f"/tasks/{task}/{action}/"))
    world.run(2)
    assert len(world.script.submits) == 1


def test_a_click_on_a_stale_page_does_nothing(world, person, press):
    task = world.play(fails())
    world.script.job(2, fails())
    world.run(2)
    stale = next(it.url for it in person("operator").get(f"/tasks/{task}/").context["controls"] if it.action == "retry")
    assert press(task, "retry").status_code == 200
    world.run(2)
    attempt = person("operator").get(stale, headers=HTMX).context["form"]["attempt"].value()
    refused = press(task, "retry", attempt=attempt)
    assert (refused.status_code, "moved on to attempt 2" in words(refused)) == (409, True)
    assert press(task, "retry", attempt="").status_code == 422
    world.run(2)
    assert len(world.script.submits) == 2


@pytest.mark.parametrize(
    ("typed", "status", "why"),
    [
        ('{"prompt": "a blue kite",}', 422, "is not JSON"),
        ("null", 422, "cannot be null"),
        ('{"prompt": "a red kite"}', 409, "This input failed permanently"),
    ],
)
def test_resubmit_loses_nothing_typed(world, press, typed, status, why):
    task = world.play(fails("BAD_INPUT"))
    world.run(2)
    answer = press(task, "resubmit", input=typed)
    assert (answer.status_code, why in words(answer), typed in words(answer)) == (status, True, True)
    assert Task.objects.count() == 1


def test_resubmit_keeps_the_text_when_the_gate_refuses_and_sends_it_when_it_allows(world, press):
    task = world.play(fails(), Answer(503), fails())
    world.run(2)
    typed = {"input": '\ufeff{\r\n"prompt": "a blue kite"}', "reason": "asked for blue"}
    refused = words(press(task, "resubmit", **typed))
    assert all(text in refused for text in ("could not be asked first", "a blue kite", "asked for blue"))
    opened = press(task, "resubmit", **typed).headers["HX-Redirect"]
    world.run(1)
    assert opened == f"/tasks/{world.get(task)['resubmitted_as']}/"
    assert world.script.submits[1].json == {"prompt": "a blue kite"}


@pytest.mark.parametrize("prompt", ["é \ud800 \0 </textarea>\r\n", "x" * 600_000], ids=["awkward", "large"])
def test_an_input_left_alone_is_resubmitted_unchanged(world, person, press, prompt):
    world.define()
    world.script.job(1, fails())
    task = world.submit({"prompt": prompt, "seed": 2**70, "scale": 1.0})
    world.run(2)
    dialog = person("operator").get(f"/tasks/{task}/resubmit/", headers=HTMX)
    assert len(dialog.content) < 10_000
    press(task, "resubmit", input=dialog.context["form"]["input"].value() or "")
    world.run(1)
    assert world.script.submits[1].content == world.script.submits[0].content


@pytest.fixture
def lost(world):
    """A task whose submit is uncertain, and whose job is job-1."""
    task = world.play(succeeds())
    world.script.on("POST /jobs", HANG_UP)
    world.run(2)
    return task


def test_attach_shows_the_job_and_takes_only_the_one_that_was_shown(world, person, press, lost):
    refused = press(lost, "attach", provider_task_id="job-9")
    assert 'value="job-9"' in refused.text and "does not know that id" in words(refused)
    world.script.job(2, says("running", prompt="a green frog"))
    shown = press(lost, "attach", provider_task_id=" job-2 ")
    assert "a green frog" in words(shown) and "a red kite" in words(shown)
    assert world.state(lost) == "pending submit_uncertain" and "frog" not in str(world.rows(lost, "polls"))

    client, url = person("operator"), f"/tasks/{lost}/attach/"
    swapped = client.post(url, hidden_fields(shown) | {"provider_task_id": "job-1", "reason": "seen"}, headers=HTMX)
    assert (swapped.status_code, world.state(lost), "seen" in words(swapped)) == (409, "pending submit_uncertain", True)
    assert "Attached. The task has succeeded." in words(client.post(url, hidden_fields(swapped), headers=HTMX))


def test_attach_says_what_becomes_of_a_watcher_that_came_after_the_job_was_shown(world, person, press, lost):
    shown = press(lost, "attach", provider_task_id="job-1")
    watcher = world.watch("job-1")
    again = person("operator").post(f"/tasks/{lost}/attach/", hidden_fields(shown), headers=HTMX)
    assert again.status_code == 409 and watcher in words(again) and "both tasks get the result" in words(again)


def test_a_stale_detach_leaves_the_id_that_a_colleague_has_put_right(world, person, press, lost):
    world.script.job(2, says("running"))
    world.act(lost, "attach", provider_task_id="job-2")
    client, url = person("operator"), f"/tasks/{lost}/detach/"
    stale = hidden_fields(client.get(url, headers=HTMX)) | {"reason": "not theirs"}
    assert "uncertain again" in words(press(lost, "detach", "admin", reason="a frog"))
    world.act(lost, "attach", provider_task_id="job-1")
    assert (client.post(url, stale, headers=HTMX).status_code, world.state(lost)) == (409, "succeeded")


def test_the_lost_submits_error_is_not_called_a_failed_read_once_its_job_is_attached(world, person, lost):
    world.script.job(2, says("running"))
    world.act(lost, "attach", provider_task_id="job-2")
    assert "within its deadline" in person("operator").get(f"/tasks/{lost}/").context["advice"].diagnosis


def test_a_detached_jobs_success_is_not_drawn_as_the_tasks(world, person, lost):
    world.act(lost, "attach", provider_task_id="job-1")
    client = person("operator")
    assert [mark.label for mark in client.get(f"/tasks/{lost}/").context["axis"].endings] == ["Succeeded"]
    world.act(lost, "detach", reason="not theirs")
    axis = client.get(f"/tasks/{lost}/").context["axis"]
    assert (axis.endings, [phase.status for phase in axis.phases]) == ([], ["pending"])


def test_a_reason_for_another_doubt_does_not_start_a_second_job_beside_a_running_one(world, person):
    task = world.play(fails("BAD_INPUT"), says("running"))
    world.run(2)
    world.act(task, "abandon", reason="stuck")
    client, url = person("operator"), f"/tasks/{task}/resubmit/"
    typed = {"input": '{"prompt": "a red kite"}', "reason": "the filter is fixed"}
    refused = confirm(client, url, typed, headers=HTMX)
    assert (refused.status_code, Task.objects.count()) == (409, 1)
    assert "still running" in words(refused) and "the filter is fixed" in words(refused)
    assert words(refused).count("Say why a second should start") == 1
    assert client.post(url, hidden_fields(refused) | typed | {"reason": ""}).status_code == 409
    assert client.post(url, hidden_fields(refused) | typed).status_code == 302


@pytest.mark.parametrize("action", ["cancel", "abandon"])
def test_what_was_shown_as_unsent_is_not_ended_once_it_is_running(world, person, action):
    task = world.play(says("running"), cancel={"url": "/jobs/{id}/cancel"})
    world.script.on("POST /jobs/job-1/cancel", Answer(200))
    client, url = person("admin"), f"/tasks/{task}/{action}/"
    form = hidden_fields(client.get(url, headers=HTMX)) | {"reason": "not wanted"}
    world.run(2)
    refused = client.post(url, form, headers=HTMX)
    assert (refused.status_code, world.state(task), world.row(task).cancel_requested_at) == (409, "running", None)
    assert "be billed" in words(refused) and "not wanted" in words(refused)
    assert client.post(url, form | hidden_fields(refused), headers=HTMX).status_code == 200


def test_two_people_who_extend_one_deadline_add_to_it_once(world, person):
    task = world.play(says("running"))
    world.run(2)
    url = f"/tasks/{task}/extend/"
    form = hidden_fields(person("operator").get(url, headers=HTMX)) | {"seconds": "1h"}
    codes = [person(role).post(url, form, headers=HTMX).status_code for role in ("admin", "operator")]
    assert (codes, world.get(task)["deadline_at"]) == ([200, 409], "2030-01-07T10:10:00Z")


def test_a_retry_that_was_shown_as_free_is_not_billed(world, person):
    task = world.play(fails(), retry={"url": "/jobs/{id}/retry"})
    world.run(2)
    client, url = person("operator"), f"/tasks/{task}/retry/"
    form = hidden_fields(client.get(url, headers=HTMX))
    world.define()
    refused = client.post(url, form, headers=HTMX)
    assert (refused.status_code, "billed anew" in words(refused), world.state(task)) == (409, True, "failed")


def test_a_pause_that_holds_an_action_is_said_before_and_after(world, person, press):
    task = world.play(fails())
    world.run(2)
    ProviderState.objects.update(submits_paused=True)
    held = "Sending is held back: an operator has paused these calls."
    assert held in words(person("operator").get(f"/tasks/{task}/retry/", headers=HTMX))
    assert held in words(press(task, "retry")) and held in words(press(task, "prioritize"))


def test_abandoning_leads_on_to_a_resubmit_and_to_the_other_uncertain_submits(world, press):
    world.script.on("POST /jobs", HANG_UP)
    task, _ = world.play(succeeds()), world.submit()
    world.run(2)
    said = press(task, "abandon", "admin", reason="not there").text
    assert f'href="/tasks/{task}/resubmit/?attempt=1"' in said and 'href="/tasks/uncertain/"' in said


@pytest.mark.parametrize(
    ("answer", "abandons", "advised", "action"),
    [(fails(), False, "cannot be retried", "resubmit"), (says("running"), True, "still running", "recheck")],
)
def test_the_advice_follows_the_gate(world, person, answer, abandons, advised, action):
    task = world.play(answer, profile={"max_attempts": 1})
    world.run(2)
    if abandons:
        world.act(task, "abandon", reason="stuck")
    advice = person("operator").get(f"/tasks/{task}/").context["advice"]
    assert (advised in advice.diagnosis, advice.action) == (True, action)


def test_watching_resumes_for_the_time_given(world, person, press):
    task = world.play(says("running"), profile={"deadline": 20, "follow_up_for": 0})
    world.run(30)
    assert "Resume watching" in words(person("operator").get(f"/tasks/{task}/"))
    assert "more than 0" in words(press(task, "extend", seconds="0m"))
    press(task, "extend", seconds="1.5h")
    assert (world.state(task), world.get(task)["deadline_at"]) == ("running", "2030-01-07T10:30:30Z")


def test_only_an_admin_abandons_and_only_with_a_reason(world, press):
    task = world.play(says("running"))
    world.run(2)
    assert press(task, "abandon", reason="stuck").status_code == 403
    assert press(task, "abandon", "admin").status_code == 409
    press(task, "abandon", "admin", reason="stuck")
    assert world.state(task) == "abandoned"


def test_a_task_handed_over_waits_on_the_overview_and_in_the_list_until_it_is_handled(world, person, press):
    task, other = world.play(fails()), world.submit()
    world.run(2)
    assert press(task, "hand-over", "support", text=" \u200b").status_code == 422
    for text in ("<b>please</b> retry", "any news?"):
        press(task, "hand-over", "support", text=text)
    operator = person("operator")
    assert "1 waiting" in words(operator.get("/")) and "&lt;b&gt;please" in operator.get("/").text
    listed = operator.get("/tasks/?only=handed_over").text
    assert task in listed and other not in listed
    assert press(task, "handled", "support").status_code == 403
    press(task, "handled", text="done", stamp=operator.get(f"/tasks/{task}/handled/").context["asked_stamp"])
    assert "not waiting for an operator" in words(press(task, "handled"))
    assert not HandOver.objects.exists()
    assert [note.text for note in world.row(task).notes.order_by("id")] == ["<b>please</b> retry", "any news?", "done"]


def test_a_note_past_the_limit_is_refused_and_kept_in_its_box(world, press):
    task = world.play(says("running"))
    refused = press(task, "note", "support", text="n" * 2001)
    assert (refused.status_code, "n" * 2001 in refused.text, "2000 characters" in refused.text) == (422, True, True)
    assert not world.row(task).notes.exists()
