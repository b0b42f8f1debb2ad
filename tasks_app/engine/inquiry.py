"""Asking a provider about an id that no task holds. It is one read: no task is made, and nothing is spent."""

from tasks_app.engine import health, intake
from tasks_app.engine.configure import provider_named
from tasks_app.engine.errands import Errand, Report, perform_now
from tasks_app.engine.lifecycle.ledger import open_ledger
from tasks_app.engine.turns import turn
from tasks_app.models import AuditEntry
from tasks_app.providers.account import account_of
from tasks_app.providers.replies import Finding
from tasks_app.rules.errors import Invalid, Refused
from tasks_app.rules.limits import MAX_LABEL_LENGTH
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind, Cause, Outcome
from tasks_app.rules.text import typed, typed_id


def ask(actor: Actor, provider_name: str, provider_task_id: str, workload: str = "") -> Finding:
    """The job may be anyone's, so support learns only how it stands: never its reply, result or error."""
    actor.require(Role.SUPPORT)
    if not (provider_task_id := typed_id(provider_task_id)):
        raise Invalid({"provider_task_id": "is required"})
    provider, workload = provider_named(provider_name), typed("workload", workload, MAX_LABEL_LENGTH)
    task = intake.draft(actor, intake.Order(provider.name, None, provider_task_id, workload), provider)
    errand = Errand.about(task, account_of(provider), CallKind.READ, Cause.RECHECK)
    try:
        finding = call_for_no_task(errand).finding
    except Refused as refused:
        raise Refused(refused.code, f"The provider was not asked: {refused.message}.") from None
    AuditEntry.record(actor, "provider.asked", provider.name, f"About the id {provider_task_id}: {finding.outcome}.")
    return finding if actor.sees_bodies else Finding(finding.outcome, finding.problem, word=finding.word)


def call_for_no_task(errand: Errand) -> Report:
    """Within the provider's limits. A 429 slows it; any other failure may be the id's fault, and holds nothing back."""
    with turn(errand.account, errand.timeout, background=False):
        report = perform_now(errand)
    if report.finding.outcome is Outcome.THROTTLED:
        with open_ledger([errand.account.provider_id]) as ledger:
            for traffic in ledger.traffic.values():
                health.slow_down(traffic, report)
    return report
