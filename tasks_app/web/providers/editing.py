"""All that follows from the editor's form as it stands: faults, suggestions, verdicts, samples, changes and risks."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from django.http import QueryDict
from pydantic import AfterValidator, TypeAdapter, ValidationError

from tasks_app.common.changes import changes
from tasks_app.common.errors import Invalid, Problem
from tasks_app.common.jsontext import parse_reply
from tasks_app.common.numbers import whole_number
from tasks_app.common.stamps import stamp_of
from tasks_app.common.text import plain_name
from tasks_app.config import recovering, samples, saving
from tasks_app.models import Provider
from tasks_app.providers import suggest, suggest_files
from tasks_app.providers.account import parsed_definition
from tasks_app.providers.branches import Branch, Verdict
from tasks_app.providers.cautions import cautions
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import names_used, value_or_none
from tasks_app.providers.prospects import Prospect
from tasks_app.providers.replies import Scope
from tasks_app.providers.samples import Sample, Specimen, Trial, following_new_words, trials, why_not_json
from tasks_app.providers.tables import parse_definition
from tasks_app.web.providers import pasted
from tasks_app.web.providers.draft import DraftForm, field_at_fault

NEW_SAMPLES = TypeAdapter(dict[Annotated[str, AfterValidator(plain_name)], Sample])


@dataclass
class Notes:
    """What is shown under one field."""

    faults: list[str] = field(default_factory=list)
    caution: str = ""
    suggestions: list[suggest.Suggestion] = field(default_factory=list)
    fill: bool = False  # whether the best suggestion goes into the field while that is untouched


class Editing:
    """One posted state of the editor, for a stored provider or a new one."""

    def __init__(self, provider: Provider | None, data: QueryDict) -> None:
        self.provider = provider
        self.form = DraftForm(data, is_new=provider is None)
        self.based_on = (provider and whole_number(self.form.text("based_on"), most_digits=9)) or 0
        if provider and not self.based_on:
            raise Invalid({"based_on": "cannot be read: reload the page"})
        self.accepted = data.getlist("accept")  # the broken samples whose new branch is right
        self.notes: dict[str, Notes] = defaultdict(Notes)
        try:
            self.new_samples = NEW_SAMPLES.validate_json(data.get("new_samples") or "{}")
        except ValidationError:
            raise Invalid({"new_samples": "cannot be read: reload the page"}) from None

    @contextlib.contextmanager
    def noting_faults(self, *, of: str = "") -> Iterator[None]:
        """Catches the faults that its block raises, and notes each under the field of its key, or all under `of`."""
        try:
            yield
        except Problem as problem:
            if of:
                self._note_fault(of, problem.message)
            elif isinstance(problem, Invalid):
                for key, fault in problem.faults.items():
                    name, shown_key = field_at_fault(key)
                    plain = "is required" if self.form.lacks_url(key) else fault
                    self._note_fault(name, f"{shown_key}: {plain}" if shown_key else plain)
            else:
                raise

    def _note_fault(self, name: str, line: str) -> None:
        if line not in self.notes[name].faults:
            self.notes[name].faults.append(line)

    @cached_property
    def definition(self) -> Definition | None:
        """The whole definition, or None if the form has faults."""
        with self.noting_faults():
            return parse_definition({"read": {}} | self.form.table)
        return None

    @cached_property
    def so_far(self) -> Definition | None:
        """A definition good enough to judge replies with, while the form is unfinished."""
        with self.noting_faults():
            return self.definition if self.definition and self.definition.submit else self.form.part()
        return None

    @cached_property
    def specimens(self) -> dict[str, Specimen]:
        """The replies that have been pasted, by their call."""
        found = {}
        provider_task_id, workload = self.form.text("provider_task_id"), self.form.text("workload")
        scope: Scope = {"id": provider_task_id or None, "workload": workload or None, "kept": {}}
        for call in ("read", "submit"):
            name = f"{call}_reply"
            if text := self.form.text(name):
                with self.noting_faults(of=name):
                    found[call] = samples.specimen_of(call, pasted.read(text), scope)
                    if fault := why_not_json(found[call].body):
                        self.notes[name].caution = f"This {fault}. It is taken as plain text."
        return found

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict on each pasted reply, once the form says where to find its status or id."""
        path_fields = {"read": "read_status", "submit": "submit_id"}
        found = {}
        for call, specimen in self.specimens.items():
            verdict = specimen.verdict(self.so_far) if self.so_far else None
            if verdict and (self.definition or self.form.text(path_fields[call])):
                found[call] = verdict
        return found

    @cached_property
    def files(self) -> dict[str, list[Prospect]]:
        """What would become of the files in each pasted reply."""
        return {call: self.specimens[call].files(self.so_far) for call in self.verdicts} if self.so_far else {}

    @cached_property
    def stored_samples(self) -> dict[str, Sample]:
        return samples.samples_of(self.provider) if self.provider else {}

    def keep(self, call: str) -> None:
        """Adds the reply pasted for a call to the new samples."""
        if self.so_far and (verdict := self.verdicts.get(call)):
            sample = self.specimens[call].reduced(self.so_far).expecting(verdict)
            self.new_samples[samples.name_for(sample, self.stored_samples | self.new_samples)] = sample

    @cached_property
    def trials(self) -> list[Trial]:
        """Every sample tried against the draft, the broken ones first."""
        if not (definition := self.definition or self.so_far):
            return []
        tried = trials(definition, following_new_words(definition, self.stored_samples | self.new_samples))
        return sorted(tried, key=lambda trial: not trial.fault)

    @property
    def trials_to_show(self) -> list[Trial]:
        """Those that the person may want to act on. The rest are only counted."""
        return [trial for trial in self.trials if trial.fault or trial.name in self.new_samples]

    @property
    def passing(self) -> int:
        return sum(not trial.fault for trial in self.trials)

    @property
    def broken(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.fault and trial.name not in self.accepted]

    def samples_to_save(self) -> dict[str, Sample | None]:
        """The new ones, and those whose new branch has been accepted. One for a call that is gone is removed."""
        changed: dict[str, Sample | None] = {it.name: it.sample for it in self.trials if it.name in self.new_samples}
        for trial in self.trials:
            if trial.fault and trial.name in self.accepted:
                changed[trial.name] = trial.sample.expecting(trial.verdict) if trial.verdict else None
        return changed

    @cached_property
    def opened(self) -> Definition | None:
        """The stored definition that the form is an edit of. Someone else may have saved a newer one."""
        if self.provider is None:
            return None
        return parsed_definition(saving.version_of(self.provider, self.based_on).document)

    @property
    def is_stale(self) -> bool:
        return self.provider is not None and self.provider.version != self.based_on

    @property
    def changes(self) -> list[str]:
        if not (self.opened and self.definition):
            return []
        return changes(self.opened.model_dump(), self.definition.model_dump())

    @cached_property
    def risks(self) -> list[str]:
        if not (self.provider and self.definition) or self.is_stale:
            return []
        has_key = bool(self.form.text("secret" if "secret" in self.form.data else "has_secret"))
        return saving.risks(self.provider, self.definition, with_secret=has_key)

    @property
    def risks_stamp(self) -> str:
        """The value of the box that confirms the risks, so that a tick does not carry over to other ones."""
        addresses = [self.form.text(name) for name in ("base_url", "read_url", "auth_kind")]
        origins = self.definition and sorted(self.definition.origins_of_secret)
        return stamp_of(self.based_on, len(self.risks), addresses, origins)

    @property
    def is_confirmed(self) -> bool:
        return not self.risks or self.form.text("understood") == self.risks_stamp

    @cached_property
    def recoverable(self) -> recovering.Recoverable | None:
        """What a new result path finds for the tasks that have no result."""
        if self.provider and self.opened and self.definition and saving.moves_result(self.opened, self.definition):
            return recovering.preview(self.provider, self.definition)
        return None

    def annotate(self) -> None:
        """Adds suggestions and cautions to the fields' notes."""
        bodies = {call: parse_reply(specimen.body) for call, specimen in self.specimens.items()}
        for role in suggest.ROLES:
            name, body = f"read_{role}", bodies.get("read")
            if role == "id":
                name, body = "submit_id", bodies.get("submit", body)
            notes = self.notes[name]
            notes.suggestions = suggest.paths(body, role)
            if notes.suggestions and not self.provider:
                best = notes.suggestions[0]
                # A key named "error" that is null in this reply is as good a guess as any. A stray value is not.
                worth_it = best.sure or not best.value or role == "status"
                notes.fill = bool(self.form.text("submit_url")) if role == "id" else worth_it
        if not self.provider and self.form.text("submit_id") and bodies.keys() == {"read"}:
            self.notes["submit_id"].caution = "A submit's reply may differ from a read's. Paste one to be sure."
        if self.definition and _reads_one_address(self.definition):
            self.notes["read_url"].caution = "Nothing here names the task, so every task would get the same reply."
        for key, caution in (cautions(self.definition) if self.definition else {}).items():
            notes = self.notes[field_at_fault(key)[0]]
            notes.caution = f"{notes.caution} {caution}".strip()
        self._annotate_progress(bodies.get("read"))
        self._annotate_files()

    def _annotate_files(self) -> None:
        """Offers what would keep the reply's files. A path or an origin widens what is fetched, so it takes a click."""
        if not (self.so_far and (files := self.files.get("read"))):
            return
        present = self.so_far.files
        if passed_over := [file for file in files if file.place]:
            in_the_reply = suggest_files.places(self.verdicts["read"].parsed.result)
            keeps_some = present.links and len(passed_over) < len(files)
            places = [present.links or "", *(file.place for file in passed_over)] if keeps_some else in_the_reply
            notes = self.notes["files_links"]
            names = ", ".join(file.name for file in files)
            notes.suggestions = [suggest.Suggestion(suggest_files.joined(places), names, sure=True)]
            notes.fill = not self.provider and not any(file.obstacle for file in files)
        for key, values in suggest_files.permissions(self.so_far, [file.link for file in files if file.link]).items():
            whole_list = ", ".join([*getattr(present, key), *values])
            self.notes[f"files_{key}"].suggestions = [suggest.Suggestion(whole_list, "allows its link", sure=False)]

    def _annotate_progress(self, body: Any) -> None:
        """Offers the scale that the reply's progress seems to have, where the form has another."""
        read = self.so_far.read if self.so_far else None
        if not read or not read.progress or read.progress_total:
            return
        value = value_or_none(read.progress, {"body": body})
        scale = suggest.progress_scale(read.progress, value)
        if scale and scale != read.progress_max and read.progress_max in (1, 100):
            notes = self.notes["read_progress_max"]
            notes.caution = f"{value:g} is read as {min(value / read.progress_max, 1):.2%}."
            notes.suggestions = [suggest.Suggestion(str(scale), f"makes it {value / scale:.0%}", sure=True)]
            notes.fill = not self.opened or self.opened.read.progress != read.progress

    @property
    def unmapped_word(self) -> str:
        verdict = self.verdicts.get("read")
        if verdict is None or verdict.branch is not Branch.UNKNOWN:
            return ""
        word = verdict.parsed.word or ""
        return "" if "," in word else word  # a field's words are parted by commas


def _reads_one_address(definition: Definition) -> bool:
    """Whether neither the URL nor the body of a read depends on which task it is."""
    read = definition.read
    in_body = names_used(read.body) if read.body else set()
    return (read.names_in_address | in_body) <= {"workload"}
