"""What a newcomer is offered, and what appears once it is of use."""

import re

from tests.desk.pages import words
from tests.support.script import Answer, says, succeeds


def links(page, label):
    nav = re.search(f'<nav [^>]*aria-label="{label}">(.*?)</nav>', page.text, re.DOTALL)
    return re.findall(r">([^<>]+)</a>", nav[1]) if nav else []


def test_one_provider_and_no_prices_show_nothing_that_is_of_no_use_yet(world, person):
    task = world.play(succeeds())
    world.run(10)
    admin = person("admin")
    tasks, providers = admin.get("/tasks/"), admin.get("/providers/")
    assert links(tasks, "Main") == ["Overview", "Tasks", "Lookup", "Providers", "Checklist", "Alerts", "Settings"]
    assert links(tasks, "Section") == ["All tasks", "Batches"]
    assert links(providers, "Section") == ["Providers", "Profiles"]
    assert links(admin.get("/checklist/", follow=True), "Section") == []
    assert [name for name, group in tasks.context["facets"].items() if group] == ["status", "queue"]
    assert re.search('id="unknown-words"[^>]* hidden', providers.text)
    assert re.findall(r'id="do-(\w+)"', admin.get(f"/tasks/{task}/").text) == ["recheck"]
    assert "Budget" not in words(admin.get("/providers/acme/gateway/"))


def test_an_uncertain_submit_brings_its_tab_and_the_flags(world, person):
    world.script.on("POST /jobs", Answer(502))
    world.play(says("running"))
    world.run(5)
    tasks = person("operator").get("/tasks/")
    assert links(tasks, "Section") == ["All tasks", "Batches", "Uncertain submits"]
    assert 'id="flag-submit_uncertain"' in tasks.text


def test_an_empty_page_has_its_tab_while_it_is_open(world, person):
    assert links(person("operator").get("/tasks/bulk/"), "Section") == ["All tasks", "Batches", "Bulk actions"]


def test_prices_bring_a_budget_to_the_gateway_token(world, person):
    world.define(cost={"prices": {"*": 1}})
    assert "Budget, if any" in words(person("admin").get("/providers/acme/gateway/"))
