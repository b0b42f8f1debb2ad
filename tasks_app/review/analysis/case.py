"""What the eight questions share: the history, the settings in force, and the lists of tasks behind the figures."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tasks_app.config import assignment
from tasks_app.models import Review
from tasks_app.providers.account import definition_of
from tasks_app.providers.names import profile_named
from tasks_app.review.analysis.costs import Costs
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import History, Ints, Mask
from tasks_app.review.report import Edit, Proposal

_MOST_TARGETS = 12


@dataclass(eq=False)
class Target:
    """A provider's default or a workload, with the profile that it has now and the tasks that this would govern."""

    case: "Case"
    workload: str
    tasks: Mask
    named: str = ""  # the tasks name this profile, so no default reaches them

    def __post_init__(self) -> None:
        name = self.named or assignment.profile_name(self.case.definition, self.workload)
        self.version = profile_named(name).current()
        self.profile = self.version.values

    @cached_property
    def durations(self) -> Durations | None:
        return Durations.of(self.case.history, self.tasks)

    @property
    def is_read_by_lists(self) -> bool:
        return self.case.definition.list is not None and self.case.history.rests_on_lists(self.tasks)

    @property
    def suffix(self) -> str:
        """Words such as " for video" that name this target, where the review is of more than it."""
        if self.named:
            return f" for tasks that name {self.named}"
        return f" for {self.workload}" if self.workload != self.case.review.workload else ""

    def propose(self, title: str, values: dict[str, Any], **rest: Any) -> Proposal:
        """A proposal to give this target's profile these values."""
        edits = [Edit(key=key, before=getattr(self.profile, key), after=value) for key, value in values.items()]
        whose: dict[str, Any] = {"workload": self.workload, "named": self.named}
        return Proposal(title=title + self.suffix, of="profile", edits=edits, **whose, **rest)


class Case:
    """The evidence of one review."""

    def __init__(self, review: Review, history: History) -> None:
        self.review, self.history = review, history
        self.provider, self.definition = review.provider, definition_of(review.provider)
        self.exhibits: list[tuple[str, Ints]] = []

    def exhibit(self, label: str, tasks: Mask) -> int | None:
        """Keeps a list of tasks for a figure to link to, and returns its index. None if it is empty."""
        if not tasks.any():
            return None
        self.exhibits.append((label, self.history.ids[tasks]))
        return len(self.exhibits) - 1

    @cached_property
    def costs(self) -> Costs:
        return Costs(self.history)

    def target(self, workload: str) -> Target:
        return Target(self, workload, (self.history.workload == workload) & ~self.history.named_profile)

    @cached_property
    def targets(self) -> list[Target]:
        """The targets that the tasks fall under, the busiest first."""
        history = self.history
        names = {pk: version.profile.name for pk, version in history.versions.items()}
        named = []
        for name in sorted({names[pk] for pk in np.unique(history.version_id[history.named_profile]).tolist()}):
            under = np.isin(history.version_id, [pk for pk in names if names[pk] == name])
            named.append(Target(self, self.review.workload, under & history.named_profile, name))
        return sorted([*self._defaults(), *named], key=lambda target: -target.tasks.sum())[:_MOST_TARGETS]

    def _defaults(self) -> list[Target]:
        if self.review.workload:
            return [self.target(self.review.workload)]
        # With no default of its own, a definition names a profile only for the workloads that have one.
        bare = self.definition.model_copy(update={"profile": None})
        names, counts = np.unique(self.history.workload, return_counts=True)
        own = [name for name in names[np.argsort(-counts)] if bare.profile_for(name)]
        default = Target(self, "", ~np.isin(self.history.workload, own) & ~self.history.named_profile)
        return [default, *map(self.target, own[:_MOST_TARGETS])]

    def propose(self, title: str, values: dict[str, Any], **rest: Any) -> Proposal:
        """A proposal to give the provider's definition these values, by dotted key."""
        now = self.definition.model_dump(mode="json")
        edits = []
        for key, value in values.items():
            table, _, name = key.rpartition(".")
            edits.append(Edit(key=key, before=(now[table] if table else now)[name], after=value))
        return Proposal(title=title, of="provider", edits=edits, **rest)
