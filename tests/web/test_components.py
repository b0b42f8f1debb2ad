from datetime import timedelta

import pytest
from django import forms
from django.template import Context, Template
from django.utils import timezone

from tasks_app.common.errors import Invalid
from tasks_app.rules.statuses import FLAGS_BY_NAME, Status
from tasks_app.web.problems import add_to_form
from tasks_app.web.ui.labels import FLAG_STYLES, STATUS_STYLES
from tasks_app.web.ui.values import SHOWN_CHARACTERS, ago, duration, percent


def rendered(source, **values):
    return Template(source).render(Context(values))


def test_every_status_and_flag_has_a_look():
    assert set(STATUS_STYLES) == set(Status)
    assert set(FLAG_STYLES) == set(FLAGS_BY_NAME)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(None, "—"), (0, "0 s"), (0.34, "340 ms"), (0.9999, "1 s"), (4.24, "4.2 s"), (59.7, "1 min"), (3605, "1 h")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text


def test_a_share_is_never_rounded_to_none_or_all():
    assert [percent(share) for share in (0, 0.001, 0.5, 0.999, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_relative_times_look_both_ways():
    assert ">3 min ago<" in ago(timezone.now() - timedelta(seconds=200))
    assert ">in 2 h<" in ago(timezone.now() + timedelta(minutes=150))


@pytest.mark.parametrize(
    "source",
    [
        "{% code text %}",
        "{% copyable text %}",
        "{% diff '' text %}",
        "{% badge text %}",
        "{% stat text text note=text %}",
        "{% button text refused=text %}",
        "{% button text confirm=text hx_post=text %}",
        "{% panel text note=text %}{{ text }}{% endpanel %}",
        "{% table text %}{% endtable %}",
        "{% empty_state text %}{% endempty_state %}",
        "{% dialog 'name' text %}{% enddialog %}",
    ],
)
def test_text_stays_text(source):
    html = rendered(source, text='"><b>')
    assert "<b>" not in html
    assert "&quot;&gt;&lt;b&gt;" in html


def test_a_code_block_spells_out_what_utf8_cannot_carry():
    assert b"\\ud800" in rendered("{% code value %}", value={"prompt": "\ud800"}).encode()


def test_a_huge_value_is_cut_and_cannot_be_copied_as_if_whole():
    html = rendered("{% code value download='/all' %}", value="x" * 5_000_000)
    assert len(html) < SHOWN_CHARACTERS + 1000
    assert "5,000,000" in html
    assert "data-copy" not in html


def test_a_diff_marks_lines_with_signs():
    html = rendered("{% diff old new %}", old={"deadline": 600}, new={"deadline": 900})
    assert "<del>-   &quot;deadline&quot;: 600</del><ins>+   &quot;deadline&quot;: 900</ins>" in html


def test_faults_go_beside_their_fields():
    class Form(forms.Form):
        name = forms.CharField()

    form = Form({"name": "kept"})
    add_to_form(form, Invalid({"name": "is taken", "other.key": "is required"}))
    html = rendered("{% form_errors form %}{% field form.name %}", form=form)
    assert all(part in html for part in ("Name: is taken", "other.key: is required", 'value="kept"', "aria-invalid"))
