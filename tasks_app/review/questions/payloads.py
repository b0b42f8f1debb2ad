"""5. Were failure payloads kept? A reply is always stored whole; this asks whether its error was picked out."""

from collections import Counter
from typing import Any, NamedTuple

from django.db.models import OuterRef, Subquery, UUIDField

from tasks_app.common.jsontext import compact
from tasks_app.models import Call, Payload
from tasks_app.providers import suggest
from tasks_app.providers.expressions import value_or_none
from tasks_app.review.analysis.case import Case
from tasks_app.review.analysis.history import History
from tasks_app.review.phrases import listed, some
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Verdict
from tasks_app.rules.statuses import CallKind, Outcome, Status

_MOST_FAILURES = 500
_LARGEST_REPLY = 200_000  # characters
_MOST_EXPRESSIONS = 3


class Failure(NamedTuple):
    task: int
    body: Any
    has_error: bool
    has_code: bool


def failures_in(history: History) -> list[Failure]:
    """The newest failures that a read reported, each with the reply that did."""
    reads = Call.objects.filter(task=OuterRef("pk"), attempt=OuterRef("attempt"), kind=CallKind.READ)
    reply = reads.filter(outcome__in=(Outcome.FAILED, Outcome.UNKNOWN_WORD), raw_status=OuterRef("raw_status"))
    failed = history.tasks.filter(status=Status.FAILED).annotate(
        reply=Subquery(reply.order_by("-pk").values("body")[:1], output_field=UUIDField())
    )
    newest = failed.filter(reply__isnull=False).order_by("-pk")[:_MOST_FAILURES]
    rows = list(newest.values_list("pk", "reply", "error__form", "error_code"))
    bodies = Payload.objects.filter(size__lte=_LARGEST_REPLY).in_bulk([row[1] for row in rows])
    # With nothing picked out, the error is the whole reply.
    return [
        Failure(task, bodies[reply].value, form != Payload.Form.REPLY, bool(code))
        for task, reply, form, code in rows
        if reply in bodies
    ]


def answer(case: Case) -> Answer:
    history, result, read = case.history, Answer(number=5), case.definition.read
    if not (failures := failures_in(history)):
        if history.finished.any():
            return result.conclude(Verdict.CLEAN, "No reply reported a failure, so there was no error to pick out.")
        return result.conclude(Verdict.THIN, "No task has finished yet.")
    total, bodies = len(failures), [failure.body for failure in failures]
    bare, uncoded = [it.task for it in failures if not it.has_error], [it.task for it in failures if not it.has_code]
    looked_at = "the newest ones" if total == _MOST_FAILURES else "reported by a read"
    result.figures = [
        Figure(label="Failures", value=f"{total:,}", note=looked_at),
        Figure(label="With no error", value=f"{len(bare):,}", note="callers get the whole reply"),
        Figure(label="With no code", value=f"{len(uncoded):,}", note="so they cannot be classed"),
    ]
    for figure, tasks in zip(result.figures, ([it.task for it in failures], bare, uncoded), strict=True):
        figure.exhibit = case.exhibit(f"Failed: {figure.label.lower()}", history.among(tasks))

    values, forecasts, gains, misses = {}, [], [], []
    parts = (
        ("error", "an error", read.error, Measure.ERRORS_KEPT),
        ("error_code", "a code", read.error_code, Measure.CODES_KEPT),
    )
    for role, noun, expression, measure in parts:
        missed = [body for body in bodies if value_or_none(expression, {"body": body}) is None]
        if added := _expressions_for(missed, role):
            better = _or_else(expression, added)
            values[f"read.{role}"] = better
            before = total - len(missed)
            after = sum(value_or_none(better, {"body": body}) is not None for body in bodies)
            forecasts.append(Forecast(measure=measure, before=before / total, after=after / total))
            gains.append(f"{after:,} would have had {noun} in place of {before:,}")
            misses.append((noun, after - before, added[0], missed))
    if misses:
        noun, count, expression, missed = misses[0]
        finding = f"{count:,} of {some(total, 'failure')} had {noun} in the reply that was not picked out."
        result.add_finding(
            finding, case.costs.spelled(history.among(it.task for it in failures)), of="All the failures"
        )
        example = next(filter(None, (value_or_none(expression, {"body": body}) for body in missed)))
        proposal = case.propose(
            f"Look for it at {expression}",
            values,
            finding=finding,
            replay=f"Of these {some(total, 'failure')}, {listed(gains)}.",
            sureness=f"Check that this is an error and not a part of the input: {compact(example)[:300]}",
            caution="Support sees what is picked out. Earlier failures get theirs when they are rechecked.",
            forecasts=forecasts,
        )
        result.proposals.append(proposal)
    elif any(
        not it.has_error and value_or_none(read.error, {"body": it.body}) not in (None, it.body) for it in failures
    ):
        result.conclude(Verdict.FIXED, "Some errors were not picked out at the time. The definition now finds them.")
    elif bare:
        result.conclude(
            Verdict.CLEAN, f"Every reply was kept. In {len(bare):,} the provider gave no error to pick out."
        )
    return result.conclude(Verdict.CLEAN, f"The provider’s error was kept for every failure, {total:,} in all.")


def _or_else(expression: str | None, added: list[str]) -> str:
    """Joins expressions with `||`. One with a pipe goes in brackets, or it would take the added ones in."""
    has_pipe = expression and "|" in expression.replace("||", "")
    return " || ".join(filter(None, [f"({expression})" if has_pipe else expression, *added]))


def _expressions_for(bodies: list[Any], role: str) -> list[str]:
    """The few expressions that between them find something in most of these replies."""
    chosen: list[str] = []
    offers = [
        [it.expression for it in suggest.paths(body, role) if it.value and (it.sure or role == "error")]
        for body in bodies
    ]
    offers = [each for each in offers if each]
    while offers and len(chosen) < _MOST_EXPRESSIONS:
        first_choices = Counter(each[0] for each in offers)
        best, _ = first_choices.most_common(1)[0]
        chosen.append(best)
        offers = [each for each in offers if best not in each]
    return chosen
