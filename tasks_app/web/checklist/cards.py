"""Proposals and applied changes, made ready for their templates."""

from collections.abc import Iterable
from typing import Any

from tasks_app.config import assignment
from tasks_app.models import Change, Review
from tasks_app.review import changes, spelling
from tasks_app.review.report import Answer, Proposal, Verdict
from tasks_app.rules.roles import Actor, Role

_LOOKS = {
    Verdict.FINDING: ("warn", "alert"),
    Verdict.FIXED: ("info", "check-circle"),
    Verdict.CLEAN: ("good", "check-circle"),
    Verdict.THIN: ("neutral", "question"),
}


def answer_card(actor: Actor, review: Review, answer: Answer) -> dict[str, Any]:
    tone, icon = _LOOKS[answer.verdict]
    proposals = [_proposal_card(actor, review, proposal) for proposal in answer.proposals]
    return {"answer": answer, "tone": tone, "icon": icon, "proposals": proposals}


def _proposal_card(actor: Actor, review: Review, proposal: Proposal) -> dict[str, Any]:
    provider = review.provider
    if any(edit.key == "workload_max_running" for edit in proposal.edits):
        reach = f"Changes the definition of {provider.name}."
    elif proposal.of == "provider":
        reach = f"Changes the definition of {provider.name}, for all its workloads."
    elif proposal.named:
        reach = f"For new tasks that name the profile {proposal.named}."
    else:
        name = assignment.version_for(provider, proposal.workload).profile.name
        how = f"{name} is shared, so it is copied" if changes.must_copy(provider, proposal.workload) else name
        reach = f"For new tasks of {assignment.Use(provider.name, proposal.workload)} only (profile: {how})."
    if review.changes.filter(document=changes.recorded(proposal), undone_at=None).exists():
        refused = "Applied."
    elif not changes.is_current(provider, proposal):
        refused = "The settings have changed since."
    elif reason := changes.obstacle(provider, proposal):
        refused = reason
    else:
        refused = "" if actor.at_least(Role.ADMIN) else "Only an admin can apply it."
    return {"proposal": proposal, "lines": spelling.lines(proposal.differences), "reach": reach, "refused": refused}


def change_cards(actor: Actor, applied: Iterable[Change]) -> list[dict[str, Any]]:
    return [_change_card(actor, change) for change in applied]


def _change_card(actor: Actor, change: Change) -> dict[str, Any]:
    from tasks_app.review.questions.outcomes import compare

    proposal = changes.proposal_of(change)
    return {
        "change": change,
        "proposal": proposal,
        "scope": str(assignment.Use(change.provider.name, proposal.workload)),
        "lines": spelling.lines(proposal.differences),
        "comparisons": compare(change),
        "refused": "" if actor.at_least(Role.ADMIN) else "Only an admin can undo it.",
    }
