"""The profile editor's picture of a draft: when it reads, and what it would have meant for recent tasks."""

from dataclasses import dataclass, field

from tasks_app.common.durations import spoken
from tasks_app.config.assignment import version_for
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.review import runs
from tasks_app.review.analysis import charts
from tasks_app.review.analysis.durations import Durations
from tasks_app.review.analysis.history import History
from tasks_app.review.analysis.replay import Replay
from tasks_app.review.phrases import share
from tasks_app.review.questions.deadline import false_timeouts
from tasks_app.review.questions.schedules import how_sure
from tasks_app.review.report import Chart
from tasks_app.rules.profile import Profile

_MOST_TASKS = 2000
_FEWEST_FINISHED = 10


@dataclass
class Preview:
    chart: Chart
    finished: int = 0
    rows: list[tuple[str, str, str]] = field(default_factory=list)  # what, under the profile in use, under the draft
    sureness: str = ""


def preview(draft: Profile, provider: Provider | None, workload: str) -> Preview:
    lines, schedules = [(draft.deadline, "deadline", "warn")], [("This", "good", draft)]
    history = History(runs.tasks_of(provider, workload, None, None), _MOST_TASKS) if provider else None
    durations = Durations.of(history, history.started, _FEWEST_FINISHED) if history else None
    if not (provider and history and durations):
        return Preview(charts.over_durations(None, lines=lines, schedules=schedules))
    in_use = version_for(provider, workload).values
    if in_use != draft:
        schedules.insert(0, ("In use", "neutral", in_use))

    is_listed = definition_of(provider).list is not None
    alone = ", if read by itself" if is_listed else ""

    def figures(profile: Profile) -> dict[str, str]:
        replay = Replay(profile, durations)
        return {
            "False timeouts": f"{false_timeouts(history, history.started, durations, profile.deadline):,.0f}",
            f"Reads a task{alone}": f"{replay.reads:.1f}",
            f"From finish to notice{alone}": spoken(replay.wait),
            "The same, 95th percentile": spoken(replay.slow_wait),
            "Finishes never noticed": share(round(replay.missed, 4)),
        }

    before, after = figures(in_use), figures(draft)
    chart = charts.over_durations(durations, lines=lines, schedules=schedules, late=draft.deadline)
    sureness = how_sure(durations)
    if is_listed:
        sureness += " This provider has a list, which takes fewer calls than these while several tasks are open."
    return Preview(chart, durations.finished, [(it, before[it], after[it]) for it in before], sureness)
