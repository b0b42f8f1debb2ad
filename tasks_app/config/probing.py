"""Reading an existing id once, to see that a definition and a key work. It makes no task, and starts no work."""

from dataclasses import dataclass, replace

from tasks_app.common.encryption import encrypt
from tasks_app.common.errors import Invalid
from tasks_app.common.limits import MAX_LABEL_LENGTH
from tasks_app.common.long_ids import without_signature
from tasks_app.common.text import typed, typed_id
from tasks_app.config.saving import would_drop_secret
from tasks_app.models import AuditEntry, PollingProfile, Provider, Task
from tasks_app.providers.account import Account, account_of
from tasks_app.providers.branches import Verdict, verdict_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.tables import tidy_secret
from tasks_app.rules.profile import DEFAULT_PROFILE, Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.tasks.calls import CallResult, PlannedCall, Subject, perform_now
from tasks_app.tasks.controls import call_for_no_task

_UNSAVED = 0  # in place of a provider's id


@dataclass(frozen=True)
class Probed:
    result: CallResult
    verdict: Verdict

    @property
    def seconds(self) -> float:
        return (self.result.returned_at - self.result.sent_at).total_seconds()


def draft_account(provider: Provider | None, definition: Definition, secret: str) -> Account:
    """Returns an account for a definition that is not saved. The stored key goes only where saving would let it."""
    encrypted = encrypt(tidy_secret(secret, definition) or "")
    if provider is None:
        return Account(_UNSAVED, 0, definition, encrypted)
    if not encrypted and would_drop_secret(provider, definition):
        raise Invalid({"secret": "enter it again, since the stored key is not sent anywhere new unasked"})
    return replace(account_of(provider), definition=definition, encrypted_secret=encrypted or provider.encrypted_secret)


def probe(actor: Actor, name: str, account: Account, provider_task_id: str, workload: str = "") -> list[Probed]:
    """Reads an id, and then its result or its error if that takes a call. Call it outside any transaction."""
    actor.require(Role.ADMIN)
    if not (provider_task_id := typed_id(provider_task_id)):
        raise Invalid({"provider_task_id": "is required"})
    account.definition.check_typed_id(provider_task_id)
    workload = typed("workload", workload, MAX_LABEL_LENGTH)
    profile = PollingProfile.objects.filter(name=account.definition.profile_for(workload) or DEFAULT_PROFILE).first()
    timeout = (profile.current().values if profile else Profile()).read_timeout
    scope = account.scope(Task(provider_task_id=provider_task_id, workload=workload))
    call = PlannedCall(account, CallKind.READ, Cause.RECHECK, scope, timeout, Subject.none())
    calls = [send(call)]
    if next_call := calls[0].result.fetch or calls[0].result.failure:
        calls.append(send(next_call))
    detail = f"{without_signature(provider_task_id)} at {account.definition.base_url}: {calls[-1].verdict.branch}."
    AuditEntry.record(actor, "provider.probed", name, detail)
    return calls


def send(call: PlannedCall) -> Probed:
    """Makes a call that is about no task, within the provider's limits if it is a stored one."""
    account = call.account
    result = perform_now(call) if account.provider_id == _UNSAVED else call_for_no_task(call)
    return Probed(result, verdict_of(account.definition, call.kind, result.parsed))
