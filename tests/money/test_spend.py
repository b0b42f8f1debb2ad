"""The Spend page, and the costs on other pages."""

import html
import re
from types import SimpleNamespace

import pytest
from django.http import QueryDict

from tasks_app.common.money import LARGEST, ONE
from tasks_app.db import queries
from tasks_app.models import Charge, Provider, Task
from tasks_app.review import runs
from tasks_app.spend.sums import total_of
from tasks_app.upkeep.deleting import delete_with_files
from tasks_app.web.spend.scope import Scope
from tasks_app.web.spend.tags import task_cost
from tests.integrations.test_metrics import scrape, value
from tests.money.support import CHARGED, COST, DAY, VIDEO, csv_rows, spend_rows, token
from tests.support.script import fails, says, succeeds


@pytest.fixture
def operator(person):
    return person("operator")


@pytest.fixture
def spent(world):
    """A result of 0.20 yesterday, and today each kind of waste and an attempt of unknown cost."""
    world.define({"result_grace": 1}, cost=CHARGED | {"prices": {"hd-*": 0.1}})

    def run(*answers, seconds=2, model="hd-2", **fields):
        world.script.job(len(world.script.submits) + 1, *answers)
        task = world.submit({"model": model, "seconds": seconds}, **fields)
        world.run(5)
        return task

    good = run(succeeds(), tags=["=web", "a,"])
    world.skip(DAY)
    failed = run(fails("BUSY"), seconds=3, tags=["=WEB"])
    world.script.job(3, says("failed", credits=7))
    world.act(failed, "retry")
    world.run(5)
    lost = run(says("succeeded"), seconds=5)
    unknown = run(succeeds(), model="new", role="client")
    twice = run(says("running"), seconds=11)
    world.act(twice, "abandon", reason="It looks dead.")
    again = world.act(twice, "resubmit")["id"]
    world.script.job(6, succeeds())
    world.script.job(7, succeeds())
    world.run(400)
    return SimpleNamespace(good=good, failed=failed, lost=lost, unknown=unknown, twice=twice, again=again)


def listed(operator, url):
    return {task.uid for task in operator.get(url).context["page"].rows}


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def test_each_attempt_is_under_one_heading_and_unknown_is_not_zero(spent, operator):
    page = operator.get("/spend/")
    assert str(page.context["total"]) == "about $3.27, and 1 attempt of unknown cost"
    assert [str(part) for *_, part in page.context["waste"]] == ["about $0.37", "about $1.10", "about $0.50"]
    assert "Of this, $0.30 is only an estimate" in text_of(page)
    assert all(words in text_of(page) for words in ("hd-2 ≈$3.27 ≈$1.97 6", "new unknown — 1", "≈$3.07 + ?"))
    assert [(row["model"], row["cost"], row["attempts_of_unknown_cost"]) for row in spend_rows(operator, "model")] == [
        ("hd-2", "3.27", "0"),
        ("new", "", "1"),
    ]
    headings = [row["heading"] for row in spend_rows(operator, "attempt")]
    assert headings == ["result", "failed", "failed", "not_kept", "result", "done_twice", "result"]
    assert {row["tag"] for row in spend_rows(operator, "tag")} == {"", "'=web", "'=WEB", "a,"}


@pytest.mark.parametrize("common", [queries.COMMON, 1])
def test_each_figure_opens_exactly_its_tasks(spent, operator, monkeypatch, common):
    monkeypatch.setattr(queries, "COMMON", common)
    links = {html.unescape(url) for url in re.findall(r'href="(/tasks/\?only=[^"]+)"', operator.get("/spend/").text)}
    days = Scope.read(QueryDict("since=2030-01-02&through=2030-01-08"))
    for scope, tasks in [
        (days, set(vars(spent).values())),
        (days.narrowed(heading="wasted"), {spent.failed, spent.lost, spent.twice}),
        (days.narrowed(heading="result"), {spent.good, spent.unknown, spent.again}),
        (days.narrowed(heading="done_twice"), {spent.twice}),
        (days.narrowed(cost="unknown"), {spent.unknown}),
        (days.narrowed(caller="token:client"), {spent.unknown}),
        (days.narrowed(tag="=web"), {spent.good}),
        (days.narrowed(tag=""), {spent.lost, spent.unknown, spent.twice, spent.again}),
        (Scope.read(QueryDict("since=2030-01-07&through=2030-01-07")), {spent.good}),
    ]:
        assert scope.tasks_url in links
        assert listed(operator, scope.tasks_url) == tasks, scope


def test_totals_outlive_retention_and_the_list_says_what_it_lacks(spent, operator):
    before = operator.get("/spend/")
    delete_with_files(Task.objects.filter(uid__in=[spent.failed, spent.twice, spent.again]))
    after = operator.get("/spend/")
    assert (after.context["total"], after.context["waste"]) == (before.context["total"], before.context["waste"])
    assert "Retention has deleted" not in before.text and "Retention has deleted 3 tasks" in after.text
    assert "Retention has deleted 2 tasks" in operator.get(Scope(heading="wasted").tasks_url).text


def test_the_checklist_agrees_on_what_was_done_twice(spent, world, operator):
    review = runs.start(world.row(spent.good).provider)
    answer = runs.report_of(review).answers[3]
    assert "ordered twice. That cost about $1.10." in answer.summary
    assert [(figure.value, figure.cost) for figure in answer.figures[::2]] == [("1", "$0.07"), ("1", "about $1.10")]
    assert listed(operator, f"/tasks/?only=finding:{review.pk}.{answer.figures[2].exhibit}") == {spent.twice}
    assert "costing about $1.10" in operator.get(f"/checklist/reviews/{review.pk}/markdown/").text


def test_a_late_success_is_no_waste_if_its_resubmit_failed(world, operator):
    task = world.play(says("running"), cost=COST | {"units": None})
    world.run(5)
    world.act(task, "abandon", reason="It looks dead.")
    world.act(task, "resubmit")
    world.script.job(1, succeeds())
    world.script.job(2, fails())
    world.run(400)
    assert [row["heading"] for row in spend_rows(operator, "attempt")] == ["result", "failed"]
    assert runs.report_of(runs.start(world.row(task).provider)).answers[3].figures[2].value == "0"


def test_tasks_pages_exports_and_metrics_show_the_cost(spent, world, operator):
    page = text_of(operator.get(f"/tasks/{spent.failed}/"))
    assert all(words in page for words in ("Cost≈$0.37", "Cost ≈$0.30", "Cost $0.07"))
    assert "≈$0.37" in text_of(operator.get("/tasks/"))
    rows = {row["id"]: list(row.values())[-3:] for row in csv_rows(operator.get("/tasks/export.csv"))}
    assert (rows[spent.failed], rows[spent.unknown]) == (["token:admin", "0.37", "true"], ["token:client", "", ""])

    token(budget="5/day")
    world.define(cost=COST | {"budget": "10/month"})
    text = scrape(world).text
    assert [value(text, "spend", period=period) for period in ("day", "month")] == pytest.approx([3.07, 3.27])
    assert value(text, "spend", period="day", wasted="true", estimated="false") == 0.07
    assert value(text, "spend_unknown_attempts", period="day") == 1
    assert [value(text, name, kind="provider") for name in ("budget_used", "budget_limit")] == [3.27, 10]
    assert [value(text, name, kind="token") for name in ("budget_used", "budget_limit")] == [0, 5]
    assert "$3.27 of $10.00 a month" in text_of(operator.get("/spend/"))


def test_the_demos_amounts_are_never_added_to_real_ones(world, operator):
    def totals(*queries):
        return [operator.get(f"/spend/?{query}").context["total"].amount for query in queries]

    def spend_at(name, seconds):
        world.name = name
        world.define(cost=COST)
        world.submit(VIDEO | {"seconds": seconds})
        world.run(1)

    spend_at("made-up", 10)
    Provider.objects.update(sandboxed=True)
    assert totals("") == [ONE]
    spend_at("real", 20)
    assert "See what was really spent" in text_of(operator.get("/spend/?sandbox=only"))
    assert totals("", "sandbox=only", "provider=made-up") == [2 * ONE, ONE, ONE]
    assert [row["cost"] for row in spend_rows(operator, "day")] == ["2.00"]
    assert value(scrape(world).text, "spend", period="day") == 2


def test_without_prices_no_page_speaks_of_cost(world, operator):
    task = world.play(succeeds())
    world.run(10)
    for path in ("/", "/tasks/", f"/tasks/{task}/", "/checklist/"):
        assert not re.search(r"Spend|Cost|unknown cost|\$0", text_of(operator.get(path, follow=True))), path
    assert "No cost is known yet" in operator.get("/spend/").text


def test_no_sum_overflows_and_any_days_can_be_asked_for(world, operator):
    world.define(cost=COST | {"prices": {"*": LARGEST // ONE // 2}})
    world.script.otherwise = says("running", id="job")
    for _ in range(10):
        world.submit(VIDEO)
    world.run()
    Charge.objects.update(amount=LARGEST)
    assert total_of(Charge.objects.all()).amount == 10 * LARGEST > 2**63
    for query in ("since=1970-01-01&through=9998-12-31", "since=2029-01-01", "through=1970-01-01", "provider=nobody"):
        assert operator.get(f"/spend/?{query}").status_code == 200
    for query in ("since=soon", "since=2030-01-02&through=2030-01-01", "tag=%00", "modle=a", "through=9999-12-31"):
        assert operator.get(f"/spend/?{query}").status_code == 422
    assert operator.get("/tasks/?only=spend:heading=none").status_code == 422
    assert listed(operator, Scope(provider="nobody").tasks_url) == set()


def test_an_attempt_of_unknown_cost_is_not_called_nothing_while_its_retry_waits(world, operator):
    task = world.play(fails())
    world.run(60)
    world.define(cost={"prices": {"*": 0.25}})
    world.ok("POST", f"/tasks/{task}/retry", {"reason": "Once more."})
    assert 'Unknown<span class="sub">About $0.25 more once it is sent' in operator.get(f"/tasks/{task}/").text
    world.ok("POST", f"/tasks/{task}/cancel", {"reason": "Not needed."})
    assert task_cost(Task.objects.get()) == "Unknown"


def test_an_old_link_to_the_sandboxs_amounts_leads_on_to_the_real_ones(world, operator):
    world.define(cost=COST)
    world.submit(VIDEO)
    world.run()
    assert "See what was really spent" in operator.get("/spend/?sandbox=only").text


@pytest.mark.parametrize(
    ("currency", "price", "labels"),
    [
        ("USD", 0.025, ["$0", "$0.015", "$0.03"]),
        ("USD", 2.5, ["$0", "$1.50", "$3"]),
        ("JPY", 250_000, ["¥0", "¥150k", "¥300k"]),
        ("CHF", 2500, ["0", "1.5k", "3k"]),
    ],
)
def test_the_charts_levels_are_short_in_any_currency(world, operator, settings, currency, price, labels):
    settings.CURRENCY = currency
    world.define(cost={"prices": {"*": price}})
    world.submit(VIDEO)
    world.run()
    assert [level["label"] for level in operator.get("/spend/").context["chart"]["levels"]] == labels
