import pytest
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common import jsontext
from tasks_app.common.text import folded, matches_any, storable
from tasks_app.rules import messages
from tasks_app.rules.messages import Situation
from tasks_app.rules.parameters import MAX_PARAMETERS, parameters_of


@given(st.text(st.characters(exclude_categories=[])))
def test_any_text_can_be_stored(text):
    assert b"\0" not in storable(text).encode()
    assert b"\0" not in jsontext.compact(text).encode()


def test_pasted_text_folds_to_its_clean_form():
    assert folded("\ufeff\u00a0 Straße Nº１\u200b\r\n") == folded("STRASSE no1")


def test_only_the_star_is_a_wildcard():
    assert matches_any(["SAFETY.*"], "SAFETY.INPUT.TEXT") and matches_any(["a[0]?"], "a[0]?")
    assert not matches_any(["a[0]?", "SAFETY"], "a0x")


def test_json_may_be_exactly_as_deep_as_the_limit():
    assert jsontext.parse_typed("[" * 100 + "]" * 100)
    with pytest.raises(ValueError, match="nested more than 100"):
        jsontext.parse_typed("[" * 101 + "]" * 101)


def test_parameters_are_short_and_few():
    task_input = {"model": "m", "input": {"steps": 30, "prompt": "x" * 500, "images": [1, 2], "seed": None}}
    assert parameters_of(task_input) == {
        "model": "m",
        "input.steps": 30,
        "input.prompt.length": 500,
        "input.images.length": 2,
    }
    assert len(parameters_of({str(number): number for number in range(500)})) == MAX_PARAMETERS


def test_every_situation_has_its_own_sentence_and_only_failure_reads_as_one():
    sentences = {situation: messages.message("lw_1", situation) for situation in Situation}
    assert len(set(sentences.values())) == len(Situation)
    assert all("lw_1" in sentence for sentence in sentences.values())
    assert [situation for situation, sentence in sentences.items() if "fail" in sentence] == [Situation.FAILED]
