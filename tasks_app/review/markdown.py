"""A review as Markdown. Whatever came from a person or a provider stays text."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tasks_app.models import Change, Review
from tasks_app.review import changes, spelling
from tasks_app.review.phrases import some
from tasks_app.review.report import Answer, Proposal, Report

# Each could open a link, a tag, emphasis, code or a cell. An underscore inside a word cannot.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]")


def _text(text: str) -> str:
    """Puts text on one line, and escapes whatever Markdown would read as markup."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _table(columns: list[str], rows: list[list[str]]) -> str:
    head, *body = [f"| {' | '.join(map(_text, cells))} |" for cells in (columns, *rows)]
    return "\n".join([head, "|---" * len(columns) + "|", *body])


def document(review: Review, report: Report) -> str:
    return "\n\n".join(filter(None, _blocks(review, report))) + "\n"


def _blocks(review: Review, report: Report) -> Iterator[str]:
    scope = f"{review.provider.name}, {review.workload or 'all workloads'}"
    start = _time(review.since) if review.since else "the beginning"
    yield f"# {_text(review.title or f'Review of {scope}')}"
    yield _text(
        f"{scope}: {some(report.tasks, 'task')} from {start} to {_time(review.until or review.created_at)}. "
        f"Reviewed on {_time(review.created_at)}."
    )
    yield from map(_text, report.notes)
    if review.notes:
        yield f"## Notes by {_text(review.saved_by)}"
        yield "\n".join(f"> {_text(line)}  " for line in review.notes.splitlines())
    for answer in report.answers:
        yield from _answer(answer)
    if applied := list(review.changes.order_by("pk")):
        yield "## Applied"
        yield "\n".join(map(_change, applied))


def _change(change: Change) -> str:
    line = f"- {_text(changes.proposal_of(change).title)}, by {_text(change.author)} on {_time(change.at)}"
    if change.undone_at:
        line += f"; undone by {_text(change.undone_by)} on {_time(change.undone_at)}"
    return line


def _costing(cost: str) -> str:
    return cost and f", costing {cost}"


def _answer(answer: Answer) -> Iterator[str]:
    yield f"## {answer.number}. {answer.question}"
    yield f"**{answer.verdict_label}.** {_text(answer.summary)}"
    yield "\n".join(f"- {_text(f'{it.label}: {it.value} ({it.note}){_costing(it.cost)}')}" for it in answer.figures)
    for table in answer.tables:
        rows = [
            [": ".join(filter(None, [row.cells[0] + _costing(row.cost), row.note])), *row.cells[1:]]
            for row in table.rows
        ]
        yield f"### {table.title}\n\n{_table(table.columns, rows)}" if rows else ""
    for word in answer.words:
        suggested = f"Suggested: {word.suggestion}, because" if word.suggestion else "No suggestion:"
        yield _text(f"The word “{word.word}” is not mapped, on {some(word.tasks, 'task')}. {suggested} {word.why}.")
    for proposal in answer.proposals:
        yield from _proposal(proposal)
    if answer.letter:
        yield "### A report for the provider"
        yield "\n".join(f"    {line}" for line in answer.letter.splitlines())
    yield from map(_text, answer.notes)


def _proposal(proposal: Proposal) -> Iterator[str]:
    yield f"### {'Optional' if proposal.optional else 'Proposed'}: {_text(proposal.title)}"
    yield _table(["Setting", "Now", "Proposed"], [list(line) for line in spelling.lines(proposal.differences)])
    yield _text(f"{proposal.replay} {proposal.sureness} {proposal.caution}")
