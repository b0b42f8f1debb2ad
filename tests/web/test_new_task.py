import pytest

from tasks_app.models import Task


@pytest.fixture
def send(world, person):
    world.define()
    client = person("operator")
    key = client.get("/tasks/new/").context["form"]["key"].value()
    start = {"key": key, "mode": "submit", "provider": "acme", "input": '{"prompt": "a kite"}'}
    return lambda **typed: client.post("/tasks/new/", start | typed)


def test_a_form_sent_twice_is_one_task(world, send):
    typed = {"input": '\ufeff{\r\n"prompt": "a kite"}', "tags": "b, a,", "reference": " order 7 "}
    assert f'href="{send(**typed).url}"' in send(**typed).text
    world.run()
    assert [request.json for request in world.script.submits] == [{"prompt": "a kite"}]
    task = world.get(Task.objects.get().uid)
    assert (task["tags"], task["reference"]) == (["a", "b"], "order 7")


def test_a_task_can_have_a_priority_and_an_expiry(world, send):
    assert 'queueing" open' in send(priority="+7", input="{").text
    send(priority=" +7 ", expires_in="2 hours")
    task = Task.objects.get()
    assert (task.priority, (task.expires_at - task.created_at).total_seconds()) == (7, 7200)


@pytest.mark.parametrize("reference", ["", "second"])
def test_a_used_form_asks_before_a_second_task(send, reference):
    send()
    asked = send(reference=reference)
    assert "already started a task" in asked.text
    assert Task.objects.count() == 1
    send(reference=reference, key=asked.context["form"]["key"].value())
    assert Task.objects.count() == 2


def test_watching_sends_nothing_even_with_an_input_typed(world, send):
    send(mode="watch", provider_task_id=" job-9 ", priority="high", expires_in="1h")
    world.run()
    assert Task.objects.get().provider_task_id == "job-9"
    assert not world.script.submits


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"input": '{"prompt": kite}'}, "line 1, column 12"),
        ({"input": " "}, "Input: is required"),
        ({"input": "[" * 200 + "]" * 200}, "more than 100 deep"),
        ({"mode": "watch"}, "id: is required"),
        ({"workload": "w" * 300}, "longer than 255"),
        ({"priority": "101"}, "Priority: must be from -100 to 100"),
        ({"priority": "high"}, "whole number"),
        ({"expires_in": "30"}, "a number and a unit"),
        ({"expires_in": "0s"}, "Give up after: must be more than 0"),
        ({"provider": "gone"}, "gone is not one of"),
    ],
)
def test_bad_input_is_named_and_nothing_typed_is_lost(send, typed, cause):
    response = send(reference="order 7", **typed)
    assert response.status_code == 422
    assert cause in response.text
    assert 'value="order 7"' in response.text
    assert "kite" in response.context["form"]["input"].value() or "input" in typed
    assert not Task.objects.exists()


def test_support_cannot_submit(world, person):
    world.define()
    form = {"key": "k", "mode": "submit", "provider": "acme", "input": "{}"}
    assert person("support").post("/tasks/new/", form).status_code == 403
