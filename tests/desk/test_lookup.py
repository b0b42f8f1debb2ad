import re

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from tasks_app.common.limits import MAX_LOOKUP_IDS
from tasks_app.db import queries
from tasks_app.models import AuditEntry, Paste, SearchKey, Task
from tasks_app.rules.roles import COMMAND_LINE
from tasks_app.support import lookup, pasted
from tasks_app.upkeep import erasure, housekeeping
from tests.desk.pages import words
from tests.support.script import Answer, fails, says

ID = "tk-01JQ7F3A9"
PATH_ID = "projects/p/operations/op-55"
sqlite_only = pytest.mark.skipif(connection.vendor != "sqlite", reason="PostgreSQL keeps its own index right")


def matches(text):
    return set(lookup.matching(Task.objects.all(), text).values_list("uid", flat=True))


def opened(response):
    return response.url.split("/")[2] if response.status_code == 302 else None


def paste(client, text):
    return client.post("/lookup/", {"q": text}, follow=True)


def listed(page, part):
    """The tasks that a part of a column's page lists for each entry."""
    return {found.asked: [row["task"].uid for row in hits] for found, hits in page.context[part]}


@pytest.fixture
def task(world):
    world.define()
    world.watch("other-job", reference="Straße zwei")
    return world.watch(ID, reference="Pedido Nº 10442/ß")


def test_any_part_of_any_id_finds_the_task_whatever_is_around_it(task, person):
    support = person("support")
    for text in [
        *(task, task[-12:].upper(), "q7f3a9", "Q7", "pedido nº 10442", "PEDIDO  Nº 10442/SS", "ｑ７ｆ３ａ９"),
        *(
            f' "{ID}" ',
            f"“{ID}”,",
            f"\ufeff{ID}\u200b\r\n",
            f"({ID}).",
            "…q7f3a9?",
            f"「{ID}」。",
            f"#{ID}",
            f"**{ID}**",
        ),
        f"https://api.example.com/v1/tasks/{ID}",
        f"<HTTPS://api.example.com/v1/tasks/{ID}/result?x=1>.",
        f"see https://example.com/jobs?id={ID}&tab=2, thanks",
        f"app.example.com/#/jobs/{ID}",
        f"https://files.example.com/out/{ID}.mp4",
        f"http://127.0.0.1:8000/tasks/{task}/",
    ]:
        assert matches(text) == {task}, text
        assert opened(support.get("/lookup/", {"q": text})) == task, text


def test_an_earlier_attempts_id_and_an_id_with_slashes_are_found(world, person):
    retried = world.play(fails())
    world.run(2)
    world.act(retried, "retry")
    world.run(1)
    slashed = world.watch(PATH_ID)
    assert matches("JOB-1") == {retried}
    assert matches(f"https://example.com/v1/{PATH_ID}:cancel") == {slashed}
    assert matches("https://example.com/v1/" + PATH_ID.replace("/", "%2F")) == {slashed}
    world.watch("job-10")
    assert "job-1 An earlier attempt's id" in words(person("support").get("/lookup/?q=job-1"))


def test_a_long_part_must_match_all_along(world):
    world.define()
    meant, _ = (world.watch(f"job-{start}{'x' * 200}") for start in "ab")
    assert [hit.task.uid for hit in lookup.look_up(f"a{'x' * 200}").rows[0].hits] == [meant]


def test_wildcards_and_query_syntax_are_plain_text(task):
    for text in ["q7f%a9", "q7f_a9", "%", 'q7f" OR "job', "q7f*a9", "NEAR(q7f job)", "q7\\f", "q7f\0", "\ud800"]:
        assert matches(text) == set(), text


def test_the_page_guesses_from_a_sentence_and_says_so_but_a_filter_never_does(task, person):
    for text in ["Hello, it ends in q7f3a9, thanks", "我的订单号是q7f3a9。", "tk-01JQ 7F3A9"]:
        page = person("support").get("/lookup/", {"q": text}, follow=True)
        assert (page.context["task"].uid, "Only this task has" in words(page)) == (task, True), text
        assert matches(text) == set()


def test_a_single_hit_on_part_of_an_id_says_so(task, person):
    for text, warned in [(task[-8:], True), (task, False)]:
        assert ("as part of our id" in words(person("support").get("/lookup/", {"q": text}, follow=True))) is warned


def test_several_hits_put_the_closest_first_even_if_it_is_the_oldest(world, person, monkeypatch):
    monkeypatch.setattr(lookup, "_CANDIDATES", 3)
    world.define()
    for reference in ["k104", "k1040", "k1041", "k1042", "ok104", "order k104"]:
        world.submit(reference=reference)
    page = person("support").get("/lookup/?q=K104")
    assert [row["task"].reference for row in page.context["hits"]] == ["k104", "order k104", "ok104", "k1042"]


def test_a_common_text_filters_to_the_same_tasks_by_the_other_route(task, monkeypatch):
    by_index = matches("lw_")
    monkeypatch.setattr(queries, "COMMON", 1)
    assert len(by_index) == 2 and matches("lw_") == by_index and matches("q7f3") == {task}


@pytest.mark.parametrize(
    ("text", "entries", "heading"),
    [
        ("\ufeffTask ID\r\na-1\r\n\r\n A-1 \r\nb-2\r\n", ["a-1", "b-2"], "Task ID"),
        ('"a-1",\n"b-2",\n', ["a-1", "b-2"], ""),
        ("a-1, b-2;", ["a-1", "b-2"], ""),
        ("job-1 job-2", ["job-1", "job-2"], ""),
        ("order 1\rorder 2", ["order 1", "order 2"], ""),
        ('name,task_id,amount\n"Roe, J",a-1,5\nDoe,b-2,7', ["a-1", "b-2"], "name,task_id,amount"),
        ("cliente\tpedido\nAna\t1\nLuis\t2", ["1", "2"], "cliente\tpedido"),
        ("Refunds\n# Exported: 2026-12-30\nname,order\nAna,101\nLuis,102", ["101", "102"], "name,order"),
        ("订单号\n1\n2", ["1", "2"], "订单号"),
        ("alpha\nbeta", ["alpha", "beta"], ""),
        ("paid\nbeta", ["paid", "beta"], ""),
    ],
)
def test_a_column_is_read_as_people_paste_it(text, entries, heading):
    column = pasted.column(text)
    assert (column.entries, column.heading) == (entries, heading)


@given(st.text('aid1 \t\r\n,;"/?#=&%.:\0\x85\ufeff'))
def test_any_text_can_be_taken_apart(text):
    for form in (text, f"http://{text}"):
        found = [*pasted.column(form).entries, *pasted.spellings(form), *pasted.ids_in_message(form)]
        found += [same for entry in pasted.column(form).entries for same in pasted.same_ids(entry)]
        assert all(it and "\0" not in it for it in found)


@pytest.mark.parametrize("blank", ['""', '"",""', "<>", '" "', '" \' "'])
def test_quotes_around_nothing_are_a_blank_line(task, person, blank):
    support = person("support")
    assert support.get("/lookup/", {"q": blank}).status_code == 200
    assert opened(support.get("/lookup/", {"q": f"{blank}\n{ID}"})) == task


def test_a_column_gives_a_table_and_names_the_missing(world, task, person):
    commas, short, longer = (world.submit(reference=it) for it in ("Roe, J", "order k10", "order k104"))
    text = f"\ufeffid\r\n{ID}\r\nRoe, J\r\norder k10\r\nder k1\r\nnowhere-1\r\nticket q7f3a9\r\nq7f3a9.\r\n"
    page = paste(person("support"), text)
    assert listed(page, "rows") == {ID: [task], "Roe, J": [commas], "order k10": [short]}
    assert listed(page, "unsure") == {"der k1": [longer, short], "ticket q7f3a9": [task], "q7f3a9.": [task]}
    assert page.context["missing_text"] == "nowhere-1"
    assert "3 of 7 found. 3 more match only in part. The row “id” was taken for a heading." in words(page)


@pytest.mark.parametrize("reference", ["1042", "order-1042", "Order #1042"])
def test_numbers_that_are_in_other_ids_by_chance_are_not_counted_as_found(world, person, monkeypatch, reference):
    monkeypatch.setattr(lookup, "_CANDIDATES", 10)  # so that newer ids crowd the order out of the partial matches
    world.define()
    order = world.submit(reference=reference)
    for chance in ("a1042f", "b1042f", "c-1100-d", "job-1200"):
        world.watch(chance)
    page = paste(person("support"), "\n".join(map(str, range(1000, 1500))))
    assert listed(page, "rows") == {"1042": [order]} and "1 of 500 found." in words(page)
    assert {"1100", "1200"} <= set(page.context["unsure_text"].split())
    assert len(page.context["unsure"]) + len(page.context["missing"]) == 499


@pytest.mark.parametrize("reference", ["10442", "order-10442", "Order 10442"])
def test_an_order_is_found_alone_in_a_column_and_in_a_message(world, person, reference):
    world.define()
    order, support = world.submit(reference=reference), person("support")
    for decoy in ("2500", "1230", "x2026y", "f90210", "2026-12-30"):
        world.watch(f"decoy-{decoy}")
    for entry in ("order 10442", "Order #10442", "#10442", "- 10442", "2. 10442", "10442.0", "10,442", '="10442"'):
        assert paste(support, entry).context["task"].uid == order, entry
        assert listed(paste(support, f"order 77777\r\n{entry}\r\n"), "rows") == {pasted.tidied(entry): [order]}, entry
    for message in (
        "I paid 25.00 on 12/30, order 10442",
        "Pagué 25,00 € el 30/12/2026, pedido nº 10442.",
        "Hi,\nmy video for order 10442 never came.\nThanks, Ana",
        "pedido 10442, pagué 25,00 €",
        "Hi\norder 10442\nThanks",
        "About my order\nI paid $2500 on 2026-12-30 at 12:30 (order #10442).\n\nAna Roe\nBeverly Hills, CA 90210",
        "你好，\n我的订单号是10442，还没有收到。\n谢谢",
    ):
        assert paste(support, message).context["task"].uid == order, message


def test_a_message_gives_every_task_that_it_names_and_a_list_inside_one_is_a_column(world, task, person):
    first, second = world.submit(reference="order-20001"), world.submit(reference="ana@example.com")
    support = person("support")
    page = paste(support, "Hello,\nI paid for order 20001 as ana@example.com.\nThe other one ends in q7f3a9, I think.")
    assert {row["task"].uid for row in page.context["hits"]} == {first, second, task}
    assert paste(support, f"Hello,\nsee https://example.com/jobs/{ID} please\nBye").context["task"].uid == task
    page = paste(support, "Could you check these for me?\n20001\n20002\ninvoice-20001\nThanks")
    assert listed(page, "rows") == {"20001": [first]} and "20002" in page.context["missing_text"]


@pytest.mark.parametrize("text", ["2.01006E+18", "2,01006E+18", "2.01005712345679e+18", "2010057123456780000"])
def test_an_id_that_a_spreadsheet_rounded_is_explained_and_never_taken_for_found(world, person, text):
    world.define()
    meant, support = world.watch("2010057123456789012"), person("support")
    for other in ("2010067123456789012", "201005712345678901", "x2010057123456789012"):
        world.watch(other)
    alone, column = paste(support, text), paste(support, f"{text}\n9.87654E+18")
    assert [row["task"].uid for row in alone.context["hits"]] == [meant]
    assert listed(column, "unsure") == {text: [meant]} and "0 of 2 found" in words(column)
    for page in (alone, column, paste(support, "9,87654E+18")):
        assert "A spreadsheet seems to have rounded" in words(page) and "Ask a provider" not in words(page)


def test_an_id_that_really_ends_in_zeros_is_found(world, person):
    world.define()
    task = world.watch("2010057123456780000")
    page = paste(person("support"), "2010057123456780000\nother-1")
    assert listed(page, "rows") == {"2010057123456780000": [task]} and "spreadsheet" not in words(page)


def test_pasted_text_has_an_address_that_hides_it_and_works_for_one_person_for_an_hour(world, task, person):
    support, text = person("support"), f"{ID}\nana@example.com\nnowhere-1"
    address = support.post("/lookup/", {"q": text}).url
    assert re.fullmatch(r"/lookup/\?paste=[0-9a-f]{32}", address)
    assert "example.com" not in Paste.objects.get().encrypted_text
    assert "1 of 3 found" in words(support.get(address)) and "id=ana" not in support.get(address).text
    assert "?paste=" in support.post("/lookup/", {"q": "I am Ana Roe, order 10442"}).url
    assert support.post("/lookup/", {"q": f" {ID} "}).url == f"/lookup/?q={ID}"
    refused = [person("admin").get(address), support.get("/lookup/?paste=nonsense")]
    world.skip(3601)
    for page in (*refused, support.get(address)):
        assert "Paste it again" in words(page) and "ana@example.com" not in page.text
    while housekeeping.tidy_some():
        pass
    assert not Paste.objects.exists()


def test_an_erasure_deletes_what_was_pasted(task, person):
    person("support").post("/lookup/", {"q": "I am Ana Roe, order 10442"})
    asked = erasure.preview(COMMAND_LINE, "id", [task])
    assert Paste.objects.exists()
    erasure.start(COMMAND_LINE, asked, "she asked")
    assert not Paste.objects.exists()


def test_a_column_at_the_limit_costs_no_more_queries_and_a_longer_one_is_kept_in_the_box(world, person):
    world.define()
    tasks, support, counts = [world.submit() for _ in range(12)], person("support"), []
    absent = [f"absent-{number}" for number in range(MAX_LOOKUP_IDS + 1)]
    for column in ([tasks[0], tasks[1][3:], tasks[2][3:]], [uid[3:] for uid in tasks] + absent[13:]):
        with CaptureQueriesContext(connection) as queries:
            page = paste(support, "\n".join(column))
        counts.append(len(queries))
    assert (counts[0], len(page.context["unsure"])) == (counts[1], 12)
    refused = paste(support, "\n".join(absent))
    assert refused.status_code == 422 and "limit is 500" in refused.text and "absent-500" in refused.text
    assert "longer than 100,000" in support.post("/lookup/", {"q": "x" * 200_000}).text


def test_no_hit_says_what_was_searched_and_offers_the_id_in_its_own_case(task, person):
    page = person("support").get("/lookup/", {"q": "https://example.com/jobs/Job-77/result"})
    assert "We searched for https://example.com/jobs/Job-77/result" in words(page)
    assert page.context["ask_form"]["provider_task_id"].value() == "Job-77"


def test_asking_a_provider_is_one_audited_read_that_shows_support_no_body(world, person):
    world.define()
    world.script.job(7, says("succeeded", result="a red kite"))
    asked = {"provider": "acme", "provider_task_id": " job-7 "}
    page = person("support").post("/lookup/ask/", asked)
    assert "acme knows this id. It says succeeded" in words(page) and "kite" not in page.text
    assert [request.route for request in world.script.seen] == ["GET /jobs/job-7"]
    entry = AuditEntry.objects.get(action="provider.asked")
    assert (entry.actor, "job-7" in entry.detail, Task.objects.count()) == ("support", True, 0)
    assert "a red kite" in person("operator").post("/lookup/ask/", asked).text
    assert "does not know this id" in words(person("support").post("/lookup/ask/", asked | {"provider_task_id": "x"}))


def test_asking_keeps_to_the_providers_limits(world, person):
    world.define(requests_per_minute=6)
    world.script.job(7, says("running"), Answer(429, headers={"Retry-After": 120}))
    pages = [person("support").post("/lookup/ask/", {"provider": "acme", "provider_task_id": "job-7"}) for _ in "123"]
    assert [request.at for request in world.script.seen] == [0, 10]
    assert "The provider was not asked" in words(pages[2])


def test_deleting_and_flushing_keep_the_index_right(world, task):
    def check():
        if connection.vendor == "sqlite":
            connection.cursor().execute(
                "INSERT INTO searchkey_grams (searchkey_grams, rank) VALUES ('integrity-check', 1)"
            )

    assert lookup.index.missing() == []
    Task.objects.filter(uid=task).delete()
    check()
    assert (matches("q7f3a9"), len(matches("other-job"))) == (set(), 1)
    call_command("flush", interactive=False)
    check()
    world._tokens.clear()
    world.define()
    again = world.watch("new-job")
    assert (matches("other-job"), matches("new-job")) == (set(), {again})


@sqlite_only
def test_lookup_is_right_without_its_triggers_and_a_migration_restores_them(world, task):
    connection.cursor().execute("DROP TRIGGER searchkey_added")
    unindexed = world.watch("late-job")
    assert matches("late-j") == {unindexed}
    call_command("migrate", verbosity=0)
    assert lookup.index.missing() == []
    assert matches("late-j") == {unindexed} and SearchKey.objects.count() == 8
