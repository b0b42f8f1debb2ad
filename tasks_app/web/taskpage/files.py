"""The files on a task's page: those of its results, and those of its input."""

from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from django.core.paginator import Page, Paginator
from django.db.models import Case, Count, Sum, When

from tasks_app.files import sharing
from tasks_app.models import FileState, ResultFile, Task, Upload
from tasks_app.providers.links import Link
from tasks_app.rules.roles import Actor
from tasks_app.web.files import cards
from tasks_app.web.files.cards import Card

FILES_A_PAGE = 12


@dataclass(frozen=True)
class ResultFiles:
    page: Page[ResultFile]
    cards: list[tuple[Card, int]]  # each with the number of its links that are in force
    counts: Counter[str]  # by state, over all pages
    size: int  # of those that are kept

    @property
    def page_numbers(self) -> list[int | str]:
        return list(self.page.paginator.get_elided_page_range(self.page.number, on_each_side=2, on_ends=1))


def result_files(task: Task, actor: Actor, page_number: int | None) -> ResultFiles | None:
    """One page of the files that the actor may see: the newest attempt's first, and its failed ones before the rest."""
    if task.erased_at:  # nothing is left of them, and the page's notice says so
        return None
    files = sharing.files_in_reach(actor, [task])
    totals = list(files.values_list("state").annotate(count=Count("*"), bytes=Sum("size")))
    if not totals:
        return None
    failed_first = Case(When(state=FileState.FAILED, then=0), default=1)
    page = Paginator(files.order_by("-attempt", failed_first, "number"), FILES_A_PAGE).get_page(page_number)
    shown = list(page)
    links = dict(sharing.links_in_force().filter(file__in=shown).values_list("file_id").annotate(count=Count("*")))
    return ResultFiles(
        page,
        [(cards.of_result_file(task.uid, file), links.get(file.pk, 0)) for file in shown],
        Counter({state: count for state, count, _ in totals}),
        sum(size or 0 for state, _, size in totals if state == FileState.KEPT),
    )


def input_files(task: Task, actor: Actor) -> list[Card]:
    if not (task.has_input_files and actor.sees_bodies):
        return []
    uploads = Upload.objects.filter(uses__task=task).select_related("blob").order_by("uses__pk")
    return [cards.of_upload(upload) for upload in uploads]


def links_not_kept(task: Task, links: list[Link]) -> list[tuple[int, Link]]:
    """Those of a result's links of which we have no copy, each with its position among them all."""
    files = ResultFile.objects.of_attempt(task.pk, task.attempt)
    states = dict(files.values_list("url", "state")) if links else {}
    kept = {_unsigned(url) for url, state in states.items() if state == FileState.KEPT}

    def is_kept(link: Link) -> bool:
        if link.url in states:
            return states[link.url] == FileState.KEPT
        return link.expires_at is not None and _unsigned(link.url) in kept  # a recheck has renewed it since

    return [(position, link) for position, link in enumerate(links) if not is_kept(link)]


def _unsigned(url: str) -> tuple[str, ...]:
    """The parts of a link that stay the same when it is renewed."""
    parts = urlsplit(url)
    return parts.netloc, parts.path, *parse_qs(parts.query).get("filename", ())
