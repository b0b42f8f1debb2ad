"""What a provider's error quotes of an input is masked for support."""

import html
import json
from urllib.parse import quote, quote_plus

import pytest

from tasks_app.common.quotations import InputMask
from tasks_app.models import Payload
from tasks_app.web.live.changes import changes_since
from tests.desk.pages import downloaded
from tests.support.caller import DEFINITION
from tests.support.script import Answer, says

PROMPT = 'My niece Zoë\'s "zeppelin" party,\nat 12 Élm Road'
INPUT = {"messages": [{"text": PROMPT}], "negative": "fog", "title": "一只红色的风筝在天上飞", "language": "en", "n": 2}


@pytest.mark.parametrize(
    "quoted",
    [
        PROMPT,
        PROMPT.upper(),
        PROMPT[:23],
        PROMPT[20:],
        " ".join(PROMPT.split()),
        json.dumps(PROMPT)[1:-1],
        json.dumps(json.dumps(PROMPT)[1:-1])[1:-1],
        repr(PROMPT)[1:-1],
        quote(PROMPT),
        quote_plus(PROMPT),
        html.escape(PROMPT),
        "FOG",
        "红色的风筝在天",
        json.dumps(INPUT["title"])[1:-1],
        "iVBORw0KGgo+/" * 30,
    ],
)
def test_a_quotation_is_masked_in_any_spelling(quoted):
    assert InputMask(INPUT).text(f"The prompt {quoted} is blocked.") == "The prompt [input] is blocked."


def test_a_short_part_is_masked_where_it_is_set_apart_and_the_providers_own_words_stay():
    own = {"party": "Try again at 12, in en or fr", "status": 400}
    error = {"why": "Banned: 'niece' and “风筝”", "terms": ["Zeppelin"], "Élm Road, at 12": 1}
    masked = {"why": "Banned: '[input]' and “[input]”", "terms": ["[input]"], "[input]": 1}
    assert InputMask(INPUT).value(own | error) == own | masked


def test_a_large_file_in_the_input_does_not_hide_the_error_and_an_enormous_error_is_masked_whole():
    mask = InputMask(INPUT | {"image": "data:image/png;base64," + "iVBORw0KGgo+/" * 200_000})
    assert (mask.text("It is too large."), mask.text("word " * 30_000)) == ("It is too large.", "[input]")


def test_the_work_of_masking_is_bounded_over_all_of_an_errors_strings_and_for_an_enormous_input():
    assert InputMask(INPUT).value(["x" * 150 + " " * 60_000] * 2 + ["Too late."])[1:] == ["[input]", "Too late."]
    assert InputMask("word " * 1_000_000).text("It is too large.") == "[input]"


@pytest.mark.parametrize("padding", ["", " and so on" * 3000], ids=["small", "large"])
def test_support_finds_it_nowhere_and_others_get_the_error_whole(world, person, padding):
    error = {"message": f"Blocked: {json.dumps(PROMPT.upper())}", "more": padding}
    world.define(read=DEFINITION["read"] | {"error_code": "body.error.message"})
    world.script.job(1, says("failed", error=error))
    world.script.job(2, says("failed", error=error | {"again": True}))
    task = world.submit(INPUT, role="client")
    world.run(2)
    world.act(task, "retry", reason="once more")
    world.run(2)

    support, page = person("support"), f"/tasks/{task}/"
    errors = [f"{page}payloads/{it.pk}/" for it in Payload.objects.filter(private=False)]
    downloads = [f"{it}download/" for it in errors]
    pages = ["/", "/tasks/", page, f"{page}evidence/", "/tasks/export.csv", "/tasks/export.jsonl", *errors, *downloads]
    seen = {it: downloaded(got) if (got := support.get(it)).streaming else got.text for it in pages}
    seen |= {it: world.api("GET", it, role="support").text for it in ("/tasks", f"/tasks/{task}", "/events")}
    seen["socket"] = str(changes_since(0, [task], [task]))
    assert len(errors) == 2
    assert [it for it, text in seen.items() if "zeppelin" in text.lower()] == []
    assert [it for it in (*errors, *downloads, f"{page}evidence/", f"/tasks/{task}") if "[input]" not in seen[it]] == []
    assert world.get(task, role="client")["error_code"] == error["message"]
    for path in ("/", "/tasks/", page):
        assert "Blocked: " in person("operator").get(path).text, path
    assert "zeppelin" not in str(world.rows(task, "decisions", role="support")).lower()
    assert world.get(task, role="client")["error"]["detail"]["message"] == error["message"]
    assert "ZEPPELIN" in person("operator").get(errors[0]).text


def test_the_code_of_a_refused_submit_is_withheld_too(world):
    world.define(read=DEFINITION["read"] | {"error_code": "body.error.message"})
    world.script.on("POST /jobs", Answer(400, {"error": {"message": f"Bad prompt: {PROMPT}"}}))
    task = world.submit(INPUT)
    world.run(2)
    seen = world.get(task, role="support")
    assert (seen["error_code"], seen["error"]["detail"]) == (None, None)


def test_supports_overview_joins_the_groups_whose_codes_it_may_not_see(world, person):
    world.define(read=DEFINITION["read"] | {"error_code": "body.error.message"})
    for number, message in enumerate(("BUSY", "No zeppelins", "No nieces"), 1):
        world.script.job(number, says("failed", error={"message": message}))
        world.submit(INPUT)
    world.run(2)
    support = person("support")
    (group,) = support.get("/").context["attention"].groups
    assert (group.count, group.code, support.get(group.url).text.count("<tr data-row")) == (3, "", 3)
    assert len(person("operator").get("/").context["attention"].groups) == 3
