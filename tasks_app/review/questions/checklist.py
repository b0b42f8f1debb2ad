"""All eight questions, in order."""

from collections.abc import Callable

from tasks_app.models import Review
from tasks_app.models.tasks import TaskQuerySet
from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.history import History
from tasks_app.review.phrases import some
from tasks_app.review.questions import clocks, deadline, files, incidents, inputs, payloads, polling, retries
from tasks_app.review.report import QUESTIONS, Answer, Figure, Report, Row

MOST_TASKS = 200_000
_MODULES = (incidents, polling, clocks, retries, payloads, inputs, deadline, files)
_LOADING = 3  # takes about as long as this many questions


def go_through(review: Review, tasks: TaskQuerySet, tell: Callable[[float, str], None]) -> tuple[Report, Case]:
    """Answers every question about the tasks. `tell` is called with the share that is done, and the next step."""
    tell(0, "Reading the tasks and their calls")
    history = History(tasks, MOST_TASKS)
    case = Case(review, history)
    report = Report(tasks=history.size)
    if not history.size:
        return report, case
    case.exhibit("All that were reviewed", history.ids > 0)  # the page counts on this being the first
    if history.size == MOST_TASKS:
        report.notes.append(f"Only the newest {MOST_TASKS:,} tasks of the period were looked at.")
    if left_out := history.size - sum(target.tasks.sum() for target in case.targets):
        report.notes.append(
            f"{some(left_out, 'task')} ran under less busy profiles, for which nothing is proposed. Pick a workload."
        )
    for done, (module, question) in enumerate(zip(_MODULES, QUESTIONS, strict=True), _LOADING):
        tell(done / (len(_MODULES) + _LOADING), question)
        report.answers.append(_with_costs(case, module.answer(case)))
    return report, case


def _with_costs(case: Case, answer: Answer) -> Answer:
    """Gives each figure and row that lists tasks their cost, unless its question has given it a closer one."""
    parts: list[Figure | Row] = [*answer.figures, *(row for table in answer.tables for row in table.rows)]
    for part in parts:
        if part.exhibit is not None and not part.cost:
            part.cost = case.costs.spelled(case.history.among(case.exhibits[part.exhibit][1]))
    return answer
