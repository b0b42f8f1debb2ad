"""Asking a provider about an id that no task holds. It is one read: no task is made, and nothing is spent."""

from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_LABEL_LENGTH
from tasks_app.common.long_ids import without_signature
from tasks_app.common.text import typed, typed_id
from tasks_app.models import AuditEntry
from tasks_app.providers.account import account_of
from tasks_app.providers.names import provider_named
from tasks_app.providers.replies import ParsedReply
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.tasks import create
from tasks_app.tasks.calls import PlannedCall
from tasks_app.tasks.controls import call_for_no_task


def ask(actor: Actor, provider_name: str, provider_task_id: str, workload: str = "") -> ParsedReply:
    """Reads the id once, and returns what the provider says of it.

    The job may be anyone's, so support learns only its status, and never its reply, result or error.
    """
    actor.require(Role.SUPPORT)
    if not (provider_task_id := typed_id(provider_task_id)):
        raise Invalid({"provider_task_id": "is required"})
    provider, workload = provider_named(provider_name), typed("workload", workload, MAX_LABEL_LENGTH)
    task = create.draft(actor, create.NewTask(provider.name, None, provider_task_id, workload), provider)
    call = PlannedCall.about(task, account_of(provider), CallKind.READ, Cause.RECHECK)
    try:
        parsed = call_for_no_task(call).parsed
    except Refused as refused:
        raise Refused(refused.code, f"The provider was not asked: {refused.message}.") from None
    AuditEntry.record(
        actor, "provider.asked", provider.name, f"About the id {without_signature(provider_task_id)}: {parsed.outcome}."
    )
    return parsed if actor.sees_bodies else ParsedReply(parsed.outcome, parsed.problem, word=parsed.word)
