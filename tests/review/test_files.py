"""Question 8: whether the files of results are kept."""

import pytest

from tasks_app.models import Payload, Task
from tasks_app.review import changes
from tasks_app.rules.roles import COMMAND_LINE
from tests.files.samples import STORE, film, gives
from tests.review.clinic import changed

LINK = f"{STORE}/kite.mp4"
ALLOWED = {"origins": [STORE]}


@pytest.fixture
def store(world):
    store = world.other_host(STORE)
    store.otherwise = film()
    return store


def finish(clinic, *results):
    tasks = [clinic.submit(gives(result))[0] for result in results]
    clinic.world.run(30)
    return tasks


def test_links_that_are_not_kept_are_found_and_one_click_keeps_the_next(world, clinic, store):
    world.define(files=ALLOWED)
    tasks = finish(clinic, {"videos": [{"url": LINK}], "prompt": f"{STORE}/mine.png"}, {"videos": [], "seed": 1})
    answer = clinic.ask(8)
    assert (answer.verdict, answer.summary[:30]) == ("finding", "1 of the newest 2 results had ")
    assert clinic.behind(answer.tables[0].rows[0]) == clinic.behind(answer.figures[1]) == {tasks[0]}
    [proposal] = answer.proposals
    assert (changed(proposal), proposal.optional) == ({"files.links": "result.videos[].url"}, False)
    assert store.seen == []

    change = clinic.apply(proposal)
    [task] = finish(clinic, {"videos": [{"url": LINK}]})
    assert world.file_states(task) == ["kept"]
    answer = clinic.ask(8)
    assert (answer.verdict, answer.proposals, clinic.behind(answer.figures[2])) == ("fixed", [], {tasks[0]})

    changes.undo(COMMAND_LINE, change)
    assert clinic.ask(8).verdict == "finding"


def test_a_public_link_needs_only_the_expression_and_the_report_holds_no_link(world, clinic):
    world.define()
    finish(clinic, {"url": "https://files.example.com/private-name.mp4"})
    answer = clinic.ask(8)
    assert changed(answer.proposals[0]) == {"files.links": "result.url"}
    assert answer.proposals[0].sureness == "They are at files.example.com."
    assert "private-name" not in answer.model_dump_json()


@pytest.mark.parametrize(("link", "key"), [("/v1/files/f-1/content", "files.paths"), (LINK, "files.origins")])
@pytest.mark.parametrize("files", [{}, {"links": "result.url"}])
def test_what_would_lend_the_key_or_open_a_private_address_is_left_to_a_person(world, clinic, link, key, files):
    world.define(files=files)
    finish(clinic, {"url": link})
    answer = clinic.ask(8)
    assert (answer.verdict, answer.proposals) == ("finding", [])
    assert key in answer.tables[0].rows[0].note
    assert answer.notes[0].startswith(f"{key} would have to allow")


def test_a_place_where_a_model_also_writes_is_not_proposed(world, clinic):
    world.define(files=ALLOWED)
    finish(clinic, [LINK], ["Kites ", "fly."])
    answer = clinic.ask(8)
    assert (answer.verdict, answer.proposals) == ("finding", [])


def test_a_proposal_goes_on_keeping_what_the_default_kept(world, clinic, store):
    world.define(files=ALLOWED)
    finish(clinic, {"video": f"{LINK}?sig=a&se=2031-01-01"}, {"cover": f"{STORE}/a.png"})
    assert changed(clinic.ask(8).proposals[0]) == {"files.links": "[result.video, result.cover]"}


def test_keeping_only_some_of_a_results_files_is_no_finding(world, clinic, store):
    world.define(files=ALLOWED | {"links": "result.video"})
    finish(clinic, {"video": LINK, "cover": f"{STORE}/a.png"})
    answer = clinic.ask(8)
    assert (answer.verdict, [it.optional for it in answer.proposals]) == ("clean", [True])


@pytest.mark.parametrize(
    ("files", "result"),
    [({}, {"text": LINK, "path": "/srv/kite.mp4", "status_url": f"{STORE}/jobs/1"}), ({"links": "`null`"}, LINK)],
)
def test_results_with_no_files_and_a_choice_to_keep_none_are_fine(world, clinic, files, result):
    world.define(files=files)
    finish(clinic, result)
    assert clinic.ask(8).verdict == "clean"


def test_a_failed_download_is_a_finding_until_it_is_mended(world, clinic, store):
    world.define(files=ALLOWED | {"links": "result"})
    store.on("GET /kite.mp4", world.script.otherwise)
    [task] = finish(clinic, LINK)
    answer = clinic.ask(8)
    assert (answer.verdict, clinic.behind(answer.figures[3])) == ("finding", {task})
    store.on("GET /kite.mp4", film())
    world.act(task, "save_files")
    world.run(5)
    assert clinic.ask(8).verdict == "clean"


def test_a_result_that_retention_has_dropped_is_passed_over(world, clinic):
    world.define()
    finish(clinic, LINK)
    Payload.objects.filter(pk=Task.objects.get().result_id).delete()
    assert clinic.ask(8).verdict == "thin"
