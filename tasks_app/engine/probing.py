"""Reading an existing id once, to see that a definition and a key work. It makes no task, and starts no work."""

from dataclasses import dataclass, replace

from tasks_app.engine.configure import would_drop_secret
from tasks_app.engine.errands import Errand, Report, perform_now
from tasks_app.engine.inquiry import call_for_no_task
from tasks_app.models import AuditEntry, PollingProfile, Provider, Task
from tasks_app.providers.account import Account, account_of
from tasks_app.providers.branches import Verdict, verdict_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.sealing import seal
from tasks_app.providers.tables import tidy_secret
from tasks_app.rules.errors import Invalid
from tasks_app.rules.limits import MAX_LABEL_LENGTH
from tasks_app.rules.profile import DEFAULT_PROFILE, Profile
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind, Cause
from tasks_app.rules.text import typed, typed_id

_UNSAVED = 0  # in place of a provider's id


@dataclass(frozen=True)
class Probed:
    report: Report
    verdict: Verdict

    @property
    def seconds(self) -> float:
        return (self.report.returned_at - self.report.sent_at).total_seconds()


def draft_account(provider: Provider | None, definition: Definition, secret: str) -> Account:
    """For a definition that is not saved. The stored key goes only where saving would let it go."""
    sealed = seal(tidy_secret(secret, definition) or "")
    if provider is None:
        return Account(_UNSAVED, 0, definition, sealed)
    if not sealed and would_drop_secret(provider, definition):
        raise Invalid({"secret": "enter it again, since the stored key is not sent anywhere new unasked"})
    return replace(account_of(provider), definition=definition, sealed_secret=sealed or provider.sealed_secret)


def probe(actor: Actor, name: str, account: Account, provider_task_id: str, workload: str = "") -> list[Probed]:
    """The read, then its fetch if it calls for one. Call it outside any transaction."""
    actor.require(Role.ADMIN)
    if not (provider_task_id := typed_id(provider_task_id)):
        raise Invalid({"provider_task_id": "is required"})
    account.definition.check_typed_id(provider_task_id)
    workload = typed("workload", workload, MAX_LABEL_LENGTH)
    profile = PollingProfile.objects.filter(name=account.definition.profile_for(workload) or DEFAULT_PROFILE).first()
    timeout = (profile.current().values if profile else Profile()).read_timeout
    scope = account.scope(Task(provider_task_id=provider_task_id, workload=workload))
    errand = Errand(0, 0, CallKind.READ, Cause.RECHECK, account, scope, timeout)
    calls = [_call(errand)]
    if fetch := calls[0].report.fetch:
        calls.append(_call(fetch))
    detail = f"{provider_task_id} at {account.definition.base_url}: {calls[-1].verdict.branch}."
    AuditEntry.record(actor, "provider.probed", name, detail)
    return calls


def _call(errand: Errand) -> Probed:
    account = errand.account
    report = perform_now(errand) if account.provider_id == _UNSAVED else call_for_no_task(errand)
    return Probed(report, verdict_of(account.definition, errand.kind, report.finding))
