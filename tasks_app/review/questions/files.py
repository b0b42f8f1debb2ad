"""8. Are the results' files kept? Results are judged under the present definition, so mending that ends the finding."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import F

from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import texts_in
from tasks_app.models import FileState, ResultFile
from tasks_app.models.payloads import sizes_to_load
from tasks_app.providers import suggest_files
from tasks_app.providers.account import account_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.prospects import Prospect, keeps_none_on_purpose, prospects_in
from tasks_app.providers.replies import Scope
from tasks_app.review.analysis.case import Case
from tasks_app.review.phrases import listed, some
from tasks_app.review.report import Answer, Figure, Proposal, Row, Table, Verdict
from tasks_app.rules.statuses import Status

_MOST_RESULTS = 200
_LARGEST_RESULT = 8_000_000  # characters
_MOST_CHARACTERS = 32_000_000
_MOST_ROWS, _MOST_PLACES, _MOST_HOSTS = 8, 6, 3


@dataclass(frozen=True)
class Success:
    task: int
    result: Any
    scope: Scope
    files: list[Prospect]

    @property
    def loses_files(self) -> bool:
        """Whether a file cannot be fetched, or all are passed over. To keep only some may well be a choice."""
        is_barred = any(file.obstacle and not file.place for file in self.files)
        return is_barred or (bool(self.files) and not any(file.is_kept for file in self.files))


def answer(case: Case) -> Answer:
    history, result = case.history, Answer(number=8)
    if keeps_none_on_purpose(case.definition):
        return result.conclude(Verdict.CLEAN, "The definition says to keep no files.")
    if not (successes := _newest_successes(case)):
        return result.conclude(Verdict.THIN, "No task has a stored result yet.")
    files = ResultFile.objects.filter(task__in=history.tasks, attempt=F("task__attempt"))
    planned = set(files.filter(task__in=[it.task for it in successes]).values_list("task", flat=True))
    failed = set(files.filter(state=FileState.FAILED).values_list("task", flat=True))
    with_files = [it for it in successes if it.files or it.task in planned]
    losing = [it for it in successes if it.loses_files]
    earlier = [it for it in with_files if it.task not in planned and not it.loses_files]
    if not (with_files or failed):
        return result.conclude(Verdict.CLEAN, "No result seems to hold a file, or a link to one.")

    for label, tasks, note in (
        ("With files", [it.task for it in with_files], f"of the newest {some(len(successes), 'result')}"),
        ("Would not be kept", [it.task for it in losing], "under the present definition"),
        ("Came too early", [it.task for it in earlier], "before the definition kept them"),
        ("Not kept", list(failed), "a download has failed"),
    ):
        exhibit = case.exhibit(f"Files: {label.lower()}", history.among(tasks))
        result.figures.append(Figure(label=label, value=f"{len(tasks):,}", note=note, exhibit=exhibit))
    if losing:
        result.add_finding(
            f"{len(losing):,} of the newest {some(len(successes), 'result')} had files that the definition does not "
            "keep. They are lost when the provider deletes them.",
            case.costs.spelled(history.among(it.task for it in losing)),
        )
    if unexplained := failed - {it.task for it in losing}:
        result.notes.append(f"{some(len(unexplained), 'task')} had a download fail. Each one's page says why.")
        finding = f"The files of {some(len(unexplained), 'task')} could not be kept."
        result.add_finding(finding, case.costs.spelled(history.among(unexplained)), of="That work")
    _explain(case, successes, result)
    if proposal := _propose(case, successes, optional=not losing):
        result.proposals.append(proposal)
    if earlier:
        result.conclude(Verdict.FIXED, f"{some(len(earlier), 'result')} came before the definition kept such files.")
    return result.conclude(Verdict.CLEAN, f"Files were kept for each result that had any, {len(with_files):,} in all.")


def _newest_successes(case: Case) -> list[Success]:
    tasks = case.history.tasks.filter(status=Status.SUCCEEDED, result__isnull=False).order_by("-pk")
    newest = list(tasks[:_MOST_RESULTS])
    sizes, account = sizes_to_load([task.result_id for task in newest if task.result_id]), account_of(case.provider)
    found, room = [], _MOST_CHARACTERS
    for task in newest:
        size = sizes.get(task.result_id) if task.result_id else None
        if size is not None and size <= min(room, _LARGEST_RESULT) and task.result:
            room -= size
            value, scope = task.result.value, account.scope(task)
            found.append(Success(task.pk, value, scope, prospects_in(case.definition, value, scope)))
    return found


def _explain(case: Case, successes: list[Success], result: Answer) -> None:
    """Lists the files that are not kept by their cause, and says what only a person should add."""
    tasks: dict[tuple[str, str], set[int]] = defaultdict(set)
    unkept = [(it.task, file) for it in successes for file in it.files if not file.is_kept]
    for task, file in unkept:
        tasks[file.place, file.why_not].add(task)
    rows = [
        Row(
            cells=[place or "Named by files.links", f"{len(ids):,}"],
            note=f"Not kept, since {why}.",
            exhibit=case.exhibit("A file is not kept", case.history.among(ids)),
        )
        for (place, why), ids in sorted(tasks.items(), key=lambda pair: -len(pair[1]))[:_MOST_ROWS]
    ]
    if rows:
        result.tables.append(Table(title="Files that are not kept", columns=["Where", "Results"], rows=rows))
    if lacking := suggest_files.permissions(case.definition, {file.link for _, file in unkept if file.link}):
        result.notes.append(
            f"{listed([f'files.{key}' for key in lacking])} would have to allow some of the links. That sends the "
            "key further, or opens a private address, so it is not proposed here. Probe one of these tasks' ids on the "
            "provider's page, which suggests the values, or take its preset's update if it has one."
        )


def _propose(case: Case, successes: list[Success], *, optional: bool) -> Proposal | None:
    """Proposes to name the places that only ever hold files which may be fetched already."""
    definition = case.definition
    passed_over = [file for it in successes for file in it.files if file.place]
    barred = {file.place for file in passed_over if file.obstacle}
    places = [it for it in dict.fromkeys(file.place for file in passed_over) if it not in barred]
    places = [place for place in places if _holds_only_addresses(place, successes)][:_MOST_PLACES]
    if not places:
        return None
    # An expression replaces the default, so it must also name what that has kept.
    so_far = [definition.files.links] if definition.files.links else _places_kept(successes)
    links = suggest_files.joined([*so_far, *places])
    if not (better := _with_links(definition, links)):
        return None
    before = [sum(file.is_kept for file in it.files) for it in successes]
    replayed = [prospects_in(better, it.result, it.scope) for it in successes]
    after = [sum(file.is_kept for file in files) for files in replayed]
    if sum(after) <= sum(before) or any(new < old for old, new in zip(before, after, strict=True)):
        return None
    hosts = sorted({file.host for file in passed_over if file.place in places} - {""})
    if others := hosts[_MOST_HOSTS:]:
        hosts = [*hosts[:_MOST_HOSTS], some(len(others), "other host")]
    return case.propose(
        f"Keep the files at {listed(places)}" if len(listed(places)) < 60 else "Keep the files that are passed over",
        {"files.links": links},
        finding=f"{some(sum(after) - sum(before), 'file')} in {some(len(successes), 'result')} went unkept.",
        replay=f"Of these {some(len(successes), 'result')}, {some(sum(after), 'file')} would have been kept in place "
        f"of {sum(before):,}.",
        sureness=f"They are at {listed(hosts)}." if hosts else "They are inside the results.",
        caution="They take space in the file storage. Only results that come from now on are fetched.",
        optional=optional,
    )


def _holds_only_addresses(place: str, successes: list[Success]) -> bool:
    """Whether no result has other text there. Where a model writes, a caller could make it write any link."""
    values = [value_or_none(place, {"result": it.result}) for it in successes]
    texts = [text for value in values for text in texts_in(value)]
    return all(suggest_files.is_address(text) or not text for text in texts)


def _places_kept(successes: list[Success]) -> list[str]:
    kept = [it for it in successes if any(file.is_kept for file in it.files)]
    return [
        place
        for it in kept
        for place in suggest_files.places(it.result)
        if place not in {file.place for file in it.files}
    ]


def _with_links(definition: Definition, links: str) -> Definition | None:
    """The definition with this `files.links`, or None if that is too long for one."""
    table = definition.as_written()
    try:
        return Definition.parse(table | {"files": table.get("files", {}) | {"links": links}})
    except Invalid:
        return None
