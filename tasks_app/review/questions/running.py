"""Part of question 2: caps on running jobs. These belong to the whole provider, whatever workload is reviewed."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from tasks_app.common.text import folded
from tasks_app.providers.definition import Definition
from tasks_app.review.analysis import caps, occupancy
from tasks_app.review.analysis.caps import Cap
from tasks_app.review.analysis.case import Case
from tasks_app.review.phrases import listed, some
from tasks_app.review.questions.rate import Traffic
from tasks_app.review.report import Answer, Figure, Forecast, Measure, Proposal, Verdict


def review(case: Case, traffic: Traffic, result: Answer) -> bool:
    """Reports the caps that the refusals show, and proposes those known exactly. Returns whether there are any."""
    history = case.history
    if not history.unaccepted_submits.any():
        return False
    since = datetime.fromtimestamp(history.created.min() - 1, UTC)
    jobs, refusals = occupancy.load(case.provider, since, case.review.until or datetime.fromtimestamp(history.now, UTC))
    found = caps.find(jobs, refusals, traffic.refused_reads_around(refusals.returned))
    if not found:
        return False
    tasks = history.among(np.concatenate([cap.refusals.task_id for cap in found]))
    refused = sum(len(cap.refusals) for cap in found)
    result.figures.append(
        Figure(
            label="Refused at a cap",
            value=f"{refused:,}",
            note=f"of {some(len(jobs) + len(refusals), 'submit')}",
            exhibit=case.exhibit("A submit was refused at a cap on running jobs", tasks),
        )
    )
    unstated = [cap for cap in found if not _is_stated(case.definition, cap)]
    for cap in unstated:
        result.add_finding(" ".join(filter(None, [_finding(cap), _doubt(cap)])))
    if known := [cap for cap in unstated if cap.is_known and "*" not in cap.workload]:
        result.proposals.append(_propose(case, known, len(jobs), len(refusals)))
    elif not unstated:
        result.conclude(Verdict.FIXED, f"{_finding(found[0])} The definition now has a cap.")
    return True


def _is_stated(definition: Definition, cap: Cap) -> bool:
    """Whether the definition already keeps within this cap."""
    own = [definition.workload_max_running[key] for key in definition.caps_on(cap.workload)] if cap.workload else []
    return any(most <= cap.highest for most in filter(None, [definition.max_running, *own]))


def _jobs(cap: Cap) -> str:
    noun = f"{cap.workload} job".strip()
    return some(cap.lowest, noun) if cap.lowest == cap.highest else f"{cap.lowest:,} to {some(cap.highest, noun)}"


def _finding(cap: Cap) -> str:
    return f"The provider refused {some(len(cap.refusals), 'submit')} while it was running {_jobs(cap)} of ours."


def _doubt(cap: Cap) -> str:
    if cap.rival:
        return f"That may be a cap on all jobs, or one of {_jobs(cap.rival)}; the refusals fit both."
    return "" if cap.is_known else "That may be a cap, but the reads do not show its exact number."


def _propose(case: Case, known: list[Cap], jobs: int, refusals: int) -> Proposal:
    """Makes one proposal for all the caps, since those of workloads share a key of the definition."""
    values: dict[str, Any] = {} if known[0].workload else {"max_running": known[0].lowest}
    if own := {cap.workload: cap.lowest for cap in known if cap.workload}:
        others = {key: most for key, most in case.definition.workload_max_running.items() if folded(key) not in own}
        values["workload_max_running"] = others | own
    left = refusals - sum(len(cap.refusals) for cap in known)
    before, after = refusals / (jobs + refusals), left / (jobs + left)
    return case.propose(
        f"Run at most {listed([_jobs(cap) for cap in known])} at once",
        values,
        finding=" ".join(map(_finding, known)),
        replay=f"Tasks would have waited in the queue instead, and {some(left, 'submit')} would have been refused in "
        f"place of {refusals:,}.",
        sureness=f"The provider was full {some(sum(cap.runs for cap in known), 'time')}, and no other number fits both "
        "its refusals and its acceptances. A backlog can take a little longer, since a place is free only once a read "
        "has seen its job end.",
        caution="If the provider raises its cap, raise this too.",
        forecasts=[Forecast(measure=Measure.UNACCEPTED_SUBMITS, before=before, after=after)],
    )
