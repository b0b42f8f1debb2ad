import ast
import re
from pathlib import Path

import polib
import pytest
from django.utils import translation

import tasks_app
from tasks_app.rules.messages import SENTENCES, Situation
from tests.support.script import GONE, HANG_UP, Answer, fails, says, succeeds

APP = Path(tasks_app.__file__).parent
# In each language: still processing, status unknown, do not submit again, and any word of failure.
PHRASES = {
    "en": ("still processing", "status unknown", "do not submit again", r"fail|error|timed? ?out"),
    "es": ("sigue en proceso", "estado desconocido", "no la envíe de nuevo", r"fall[aoó]|error|fracas|agot"),
    "zh-hans": ("仍在处理中", "状态未知", "请勿重复提交", "失败|错误|出错|超时"),
}


def marked_sentences():
    sources = (path.read_text() for path in APP.rglob("*.py"))
    calls = (node for text in sources if "gettext" in text for node in ast.walk(ast.parse(text)))
    return {
        call.args[0].value
        for call in calls
        if isinstance(call, ast.Call) and "gettext" in getattr(call.func, "id", "")
        if isinstance(call.args[0], ast.Constant)
    }


@pytest.mark.parametrize("locale", ["es", "zh_Hans"])
def test_the_catalogues_are_complete_and_compiled_from_their_source(locale):
    folder = APP / "locale" / locale / "LC_MESSAGES"
    source, compiled = polib.pofile(folder / "django.po"), polib.mofile(str(folder / "django.mo"))
    assert {entry.msgid for entry in source} == marked_sentences()
    assert source.percent_translated() == 100
    forms = [{it.msgid: it.msgstr_plural or {0: it.msgstr} for it in catalogue} for catalogue in (source, compiled)]
    assert forms[0] == forms[1]
    for english, translated in forms[0].items():
        for text in translated.values():
            assert sorted(re.findall(r"%\(\w+\)\w", text)) == sorted(re.findall(r"%\(\w+\)\w", english))


@pytest.mark.parametrize("language", PHRASES)
def test_each_situation_has_its_own_sentence_and_only_a_failure_reads_as_one(language):
    processing, unknown, do_not, failure = PHRASES[language]
    with translation.override(language):
        said = {situation: translation.gettext(sentence) for situation, sentence in SENTENCES.items()}
    assert len(set(said.values())) == len(Situation)
    assert [it for it in said if processing in said[it]] == [Situation.PAST_DEADLINE]
    assert [it for it in said if unknown in said[it] and do_not in said[it]] == [Situation.UNKNOWN_STATUS]
    assert [it for it in said if re.search(failure, said[it])] == [Situation.FAILED]


@pytest.mark.parametrize(
    ("read", "seconds", "said"),
    [
        (says("running"), 120, "is still processing"),
        (Answer(delay=60), 400, "We cannot get an update"),
        (Answer(503), 120, "We cannot get an update"),
        (says("running"), 900, "had not finished when we last heard"),
    ],
    ids=["deadline", "reads time out", "outage", "no longer read"],
)
def test_past_the_deadline_a_reply_says_what_is_known_and_never_failure(world, answer, read, seconds, said):
    task = world.play(read, profile={"deadline": 60, "follow_up_for": 600})
    world.run(seconds)
    replies = answer(task)
    assert said in replies["en"]
    for language, (processing, _, _, failure) in PHRASES.items():
        assert (processing in replies[language]) == (said == "is still processing")
        assert task in replies[language] and not re.search(failure, replies[language])


def test_only_the_api_tells_a_customer_to_contact_support(world):
    for language, support in {"en": "support", "es": "soporte", "zh-hans": "客服"}.items():
        with translation.override(language):
            assert [it for it in marked_sentences() if support in translation.gettext(it)] == []
    task = world.play(says("running"), profile={"deadline": 60})
    world.run(120)
    assert world.get(task)["message"] == f"Task {task} is still processing, check later or contact support."


def test_the_reply_says_when_we_last_and_next_check(world, answer):
    task = world.play(says("running"), profile={"deadline": 60, "follow_up_for": 600})
    world.run(120)
    assert answer(task)["en"] == (
        f"Task {task} is still processing, and is taking longer than usual."
        " We last checked on Jan. 7, 2030 at 09:01 UTC. We will check again by 09:07 UTC on Jan. 7, 2030.\n\n"
        "Please do not order again, as the work could be done and charged twice.\n\n"
        "The provider accepted 1 submission for this order."
    )
    assert "7 de enero de 2030" in answer(task)["es"] and "2030年1月7日" in answer(task)["zh-hans"]
    world.ok("POST", "/providers/acme/pause", {"reads": True})
    assert "as soon as we can" in answer(task)["en"]


@pytest.mark.parametrize(
    ("read", "advice"),
    [
        (succeeds(), "no need to order again"),
        (says("odd"), "do not order again"),
        (says("succeeded"), "wait to hear from us"),
        (fails("BAD_INPUT"), "change it before you order again"),
        (fails(), "You can order again"),
        (says("expired"), "You can order again"),
    ],
)
def test_whether_to_order_again(world, answer, read, advice):
    task = world.play(read)
    world.run(60)
    assert advice in answer(task)["en"]


def test_nobody_is_told_to_order_again_while_the_work_may_still_be_done(world, person, answer):
    handed, abandoned = world.play(fails()), world.watch("job-2")
    world.run(2)
    person("support").post(f"/tasks/{handed}/hand-over/", {"text": "please retry"})
    world.act(abandoned, "abandon", reason="stuck")
    assert all("wait to hear from us" in answer(task)["en"] for task in (handed, abandoned))


def test_submissions_are_counted_across_the_chain_with_uncertain_ones_apart(world, answer):
    first = world.play(fails())
    world.script.on("POST /jobs", Answer(202, {"id": "job-1"}), HANG_UP, Answer(400), Answer(202, {"id": "job-2"}))
    world.script.job(2, succeeds())
    world.run(2)
    assert "No. The provider accepted 1 submit." in answer(first)["page"]
    world.act(first, "retry")
    world.run(2)
    assert "We do not know yet." in answer(first)["page"]
    chain = [world.act(first, "abandon", reason="not there")["id"]]
    for _ in range(2):
        chain.append(world.act(chain[-1], "resubmit", reason="again")["id"])
        world.run(2)
    for task in chain:
        said = answer(task)
        assert f"Task {chain[-1]} has succeeded." in said["en"]
        assert "accepted 2 submissions for this order. We do not know whether it accepted 1 unconfirmed" in said["en"]
        assert "aceptó 2 envíos" in said["es"] and "2 次提交" in said["zh-hans"]


@pytest.mark.parametrize(("late_ending", "stands"), [(succeeds(), 0), (says("succeeded"), 1)], ids=["result", "none"])
def test_of_two_successes_support_and_the_api_name_the_first_with_a_result(world, answer, late_ending, stands):
    first = world.play(GONE)
    world.script.job(2, succeeds())
    world.run(60)
    chain = [first, world.act(first, "resubmit", reason="lost")["id"]]
    world.script.job(1, late_ending)
    world.run(120)
    assert [world.get(task)["status"] for task in chain] == ["succeeded", "succeeded"]
    followed = world.get(first)
    assert (followed["latest"] or followed)["id"] == chain[stands]
    assert f"Task {chain[stands]} has succeeded." in answer(first)["en"]


def test_the_providers_own_retry_is_no_second_submission(world, answer):
    task = world.play(fails(), fails(), says("running"), retry={"url": "/jobs/{id}/retry"})
    world.script.on("POST /jobs/job-1/retry", Answer(200, {}))
    world.run(2)
    world.act(task, "retry")
    world.run(2)
    assert "accepted 1 submission for this order. It also ran the same job again 1 time" in answer(task)["en"]
