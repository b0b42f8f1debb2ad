"""Replies kept with the branch that each must take, so that a definition can be tried before it is trusted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, JsonValue, model_validator

from tasks_app.common.changes import spelled
from tasks_app.common.errors import FaultAt, Invalid
from tasks_app.common.jsontext import parse_typed
from tasks_app.common.limits import MAX_REASON_LENGTH
from tasks_app.common.numbers import NotABoolean
from tasks_app.common.text import folded
from tasks_app.providers.branches import BRANCHES, ITEM_BRANCHES, Branch, Verdict, verdict_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.fields import Lower, Table
from tasks_app.providers.prospects import Prospect, prospects_of
from tasks_app.providers.replies import Scope, judge
from tasks_app.providers.responses import Reply
from tasks_app.rules.statuses import CallKind, ErrorKind, Outcome

MAX_SAMPLES = 100
MAX_BODY_CHARACTERS = 64 * 1024
_MOST_IDS_NAMED = 5


class Specimen(Table):
    """A reply, with what its expressions may need to know of the task."""

    model_config = ConfigDict(str_max_length=MAX_BODY_CHARACTERS)  # a header or a kept value may hold a long id too

    call: Annotated[Literal["read", "submit", "fetch", "failure", "list"], Lower] = "read"
    code: Annotated[int, Field(ge=100, le=599)] = 200
    id: str | None = None
    workload: str | None = None
    kept: dict[str, JsonValue] = {}
    headers: dict[Annotated[str, Lower], str] = {}
    body: Annotated[str, Field(max_length=MAX_BODY_CHARACTERS)] = ""

    @model_validator(mode="after")
    def _fits_in_toml(self) -> Self:
        if _holds_null(self.kept):
            raise FaultAt("kept", "cannot hold null")
        return self

    def verdict(self, definition: Definition) -> Verdict | None:
        """Judges this reply under a definition. None if the definition makes no such call."""
        if (kind := CallKind(self.call)) not in definition.calls:
            return None
        if kind is CallKind.LIST:  # with prices, an item that lacks its charge is read again. That must break no sample
            definition = definition.model_copy(update={"cost": definition.cost.without_amounts()})
        reply = Reply(self.code, self.headers, self.body)
        return verdict_of(definition, kind, judge(definition, kind, reply, self._scope(definition)))

    def files(self, definition: Definition) -> list[Prospect]:
        """What this definition would do with the reply's files."""
        verdict = self.verdict(definition)
        return prospects_of(definition, verdict.parsed, self._scope(definition)) if verdict else []

    def _scope(self, definition: Definition) -> Scope:
        workload = self.workload or definition.default_workload
        return {"key": None, "id": self.id, "workload": workload, "kept": self.kept, "hook_url": None}

    def reduced(self, definition: Definition) -> "Specimen":
        """A copy without the headers and task values that make no difference to the verdict.

        Headers may hold cookies.
        """

        def gist(specimen: Specimen) -> object:
            verdict = specimen.verdict(definition)
            return verdict and (verdict.branch, verdict.parsed.word, verdict.parsed.error_kind, verdict.parsed.charge)

        wanted = gist(self)

        def change_if_harmless(specimen: Specimen, key: str, value: object) -> Specimen:
            changed = specimen.model_copy(update={key: value})
            return changed if gist(changed) == wanted else specimen

        least = self
        for key in ("headers", "kept"):
            for name in getattr(self, key):
                fewer = {other: value for other, value in getattr(least, key).items() if other != name}
                least = change_if_harmless(least, key, fewer)
        for key in ("id", "workload"):
            least = change_if_harmless(least, key, None)
        return least

    def expecting(self, verdict: Verdict) -> "Sample":
        """Makes a sample that expects this verdict.

        An unclassified error is not pinned, so that classifying it later breaks nothing.
        """
        kind = verdict.parsed.error_kind
        pinned = kind if verdict.branch is Branch.FAILED and kind is not ErrorKind.UNCLASSIFIED else None
        expected = {"expect": verdict.branch, "error_kind": pinned, "items": _branches_of_items(verdict)}
        return Sample.model_validate(self.model_dump() | expected | {"charged": verdict.parsed.charge})


def _branches_of_items(verdict: Verdict) -> dict[str, Branch]:
    return {job: item.branch for job, item in verdict.items.items()}


def _holds_null(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_null, value.values()))
    if isinstance(value, list):
        return any(map(_holds_null, value))
    return value is None


class Sample(Specimen):
    """A reply, and the branch that every version of the definition must send it down."""

    expect: Annotated[Branch, Lower]
    error_kind: Annotated[ErrorKind, Lower] | None = None
    charged: Annotated[float, Field(ge=0), NotABoolean] | None = None  # the number that `cost.charged` must give
    items: dict[str, Annotated[Branch, Lower]] = {}  # that a list must give, by id
    note: Annotated[str, Field(max_length=MAX_REASON_LENGTH)] = ""

    @model_validator(mode="after")
    def _expects_what_can_happen(self) -> Self:
        if self.expect not in BRANCHES[self.call]:
            raise FaultAt("expect", f"for a {self.call}, must be one of {', '.join(BRANCHES[self.call])}")
        if self.error_kind and self.expect is not Branch.FAILED:
            raise FaultAt("error_kind", 'goes only with expect = "failed"')
        if self.items and self.expect is not Branch.LISTED:
            raise FaultAt("items", 'goes only with call = "list" and expect = "listed"')
        for job, branch in self.items.items():
            if branch not in ITEM_BRANCHES:
                raise FaultAt(f"items.{job}", f"must be one of {', '.join(ITEM_BRANCHES)}")
        return self

    def as_written(self) -> dict[str, Any]:
        return {"expect": self.expect.value} | self.model_dump(mode="json", exclude_defaults=True)


@dataclass(frozen=True)
class Trial:
    """A sample, and the verdict that one definition gives it."""

    name: str
    sample: Sample
    verdict: Verdict | None

    @property
    def fault(self) -> str:
        """How the verdict differs from what the sample expects. Empty if it does not."""
        sample, verdict = self.sample, self.verdict
        if verdict is None:
            return f"is a reply to a {sample.call}, but this definition has no {sample.call} call"
        if verdict.branch != sample.expect:
            return f"expects {sample.expect}, but this definition gives {verdict.branch}{_cause(verdict)}"
        if sample.error_kind and sample.error_kind != verdict.parsed.error_kind:
            return f"expects a {sample.error_kind} error, but this definition makes it {verdict.parsed.error_kind}"
        if sample.charged is not None and sample.charged != (found := verdict.parsed.charge):
            given = "none" if found is None else spelled(found)
            return f"expects a charge of {spelled(sample.charged)}, but this definition gives {given}"
        return _fault_in_items(sample.items, verdict.items)


def _fault_in_items(expected: Mapping[str, Branch], given: Mapping[str, Verdict]) -> str:
    for job, branch in expected.items():
        if (item := given.get(job)) is None:
            others = f"only {', '.join(list(given)[:_MOST_IDS_NAMED])}" if given else "none"
            return f"expects the item {job}, but this definition gives {others}"
        if item.branch != branch:
            return f"expects {branch} of the item {job}, but this definition gives {item.branch}{_cause(item)}"
    for job, item in given.items():
        if job not in expected:
            return f"does not expect the item {job}, which this definition gives as {item.branch}"
    return ""


def _cause(verdict: Verdict) -> str:
    parsed = verdict.parsed
    if verdict.branch is Branch.RESULT_MISSING:
        return " (the result is null)"
    if parsed.outcome is Outcome.UNREADABLE and parsed.reply and (fault := why_not_json(parsed.reply.text)):
        return f" (its body {fault})"
    if parsed.problem:
        return f" ({parsed.problem})"
    return f" (the word is {parsed.word!r})" if parsed.word else ""


def why_not_json(text: str) -> str:
    try:
        parse_typed(text or "null")
    except ValueError as error:
        return str(error)
    return ""


def trials(definition: Definition, samples: Mapping[str, Sample]) -> list[Trial]:
    return [Trial(name, sample, sample.verdict(definition)) for name, sample in samples.items()]


def require_passing(definition: Definition, samples: Mapping[str, Sample]) -> None:
    if len(samples) > MAX_SAMPLES:
        raise Invalid({"samples": f"a provider keeps {MAX_SAMPLES} at most"})
    if faults := {f"samples.{trial.name}": trial.fault for trial in trials(definition, samples) if trial.fault}:
        raise Invalid(faults)


def following_new_words(definition: Definition, samples: Mapping[str, Sample]) -> dict[str, Sample]:
    """The samples, with each that was kept for an unknown word now expecting what the definition lists it under."""

    def is_mapped(verdict: Verdict) -> bool:
        return folded(verdict.parsed.word or "") in definition.statuses.meanings

    moved = {}
    for name, sample in samples.items():
        verdict = sample.verdict(definition) if Branch.UNKNOWN in (sample.expect, *sample.items.values()) else None
        if verdict and sample.items:
            unknown = (job for job in verdict.items if sample.items.get(job) is Branch.UNKNOWN)
            mapped = {job: verdict.items[job].branch for job in unknown if is_mapped(verdict.items[job])}
            moved[name] = sample.model_copy(update={"items": sample.items | mapped})
        elif verdict and is_mapped(verdict):
            moved[name] = sample.expecting(verdict)
    return {**samples, **moved}
