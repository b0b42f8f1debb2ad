"""What people are told when files cannot be stored."""

from types import SimpleNamespace

import pytest

from tasks_app.models import Retention
from tasks_app.storage import room
from tests.files.samples import FILM, FROM_THE_STORE, STORE, gives
from tests.storage.helpers import KITE, with_a_file
from tests.support.script import Answer, says


def fill_the_disk(patch):
    patch.setattr(room.shutil, "disk_usage", lambda path: SimpleNamespace(total=100 * 2**30, free=2**30))


def metrics(world):
    lines = world.client.get(
        "/metrics", headers={"Authorization": f"Bearer {world.token('support')}"}
    ).text.splitlines()
    named = (line.removeprefix("longwatch_files_").split() for line in lines if line.startswith("longwatch_files_"))
    return {name: float(value) for name, value in named}


@pytest.mark.parametrize(
    ("short_of", "cause", "remedy"),
    [("cap", "reached their cap", "Raise the cap"), ("disk", "disk is nearly full", "Free some space")],
)
def test_no_room_is_one_alert_however_long_the_queue_is_held(world, store, pager, monkeypatch, short_of, cause, remedy):
    with_a_file(world, store, world.upload("a.txt", b"mine"))
    with monkeypatch.context() as patch:
        if short_of == "cap":
            Retention.objects.create(pk=1, file_cap=len(FILM) + 100)
        else:
            fill_the_disk(patch)
        waiting = with_a_file(world, store, seconds=90)
        held = with_a_file(world, store)
        pager.run(3600, step=120)
        assert world.health().standstills
        (message,) = pager.got
        assert cause in message["title"] and remedy in message["message"] and "/retention/" in message["message"]
        expected = {
            'bytes{kind="results"}': len(FILM),
            'bytes{kind="uploads"}': 4,
            'unsaved{demo="false",provider="acme"}': 1,
            f'stopped{{cause="{short_of}"}}': 1,
            'stopped{cause="storage"}': 0,
        }
        assert expected.items() <= metrics(world).items()
    Retention.objects.update(file_cap=None)
    pager.run(120, step=10)
    assert [title.partition(":")[0] for title in pager.titles] == ["Urgent", "Resolved"]
    assert world.file_states(waiting) == world.file_states(held) == ["kept"]


def test_a_nearly_full_disk_alerts_though_no_file_waits(pager, monkeypatch):
    fill_the_disk(monkeypatch)
    pager.run(20)
    assert pager.titles == ["Urgent: The disk is nearly full, so no file is kept"]


@pytest.mark.parametrize("ending", ["succeeded", "cancelled", "expired", "failed"])
def test_files_that_cannot_be_kept_are_one_alert(world, store, pager, person, ending):
    store.otherwise, links = Answer(403, {}), [KITE, f"{STORE}/other.mp4"]
    answer = gives(links) if ending == "succeeded" else says(ending, error={"parts": links})
    task = world.play(answer, files=FROM_THE_STORE | {"error_links": "error.parts"})
    world.run(30)
    pager.run(1800, step=120)
    assert pager.titles == ["Needs a person: A file from acme could not be kept for 1 task"]
    link = next(line for line in pager.got[0]["message"].splitlines() if "/tasks/?" in line)
    assert task in person("operator").get(link).text
