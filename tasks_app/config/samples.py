"""A provider's stored samples. Each passes the current definition, since both change under the provider's lock."""

import itertools
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from tasks_app.common.encryption import CannotDecrypt, decrypt
from tasks_app.common.errors import NotFound, Refused
from tasks_app.common.jsontext import compact, parse_reply
from tasks_app.common.stamps import require_unchanged, stamp_of
from tasks_app.common.text import storable
from tasks_app.config.locking import lock_provider
from tasks_app.models import AuditEntry, Call, Payload, Provider, clock
from tasks_app.providers.account import account_of, definition_of
from tasks_app.providers.auth import mask_for
from tasks_app.providers.branches import BRANCHES, Branch
from tasks_app.providers.definition import Definition
from tasks_app.providers.replies import Scope, partial_needs_headers
from tasks_app.providers.responses import Reply
from tasks_app.providers.samples import MAX_BODY_CHARACTERS, Sample, Specimen, require_passing
from tasks_app.rules.roles import Actor, Role
from tasks_app.rules.statuses import CallKind, Cause, Outcome

_SHORTENED_TEXT, _SHORTENED_LIST = 200, 5
_LONGEST_HEADER = 2000


def samples_of(provider: Provider) -> dict[str, Sample]:
    """Returns the provider's samples by name. They are sorted here, since databases order punctuation differently."""
    rows = sorted(provider.samples.all(), key=lambda row: row.name)
    return {row.name: Sample.model_validate_json(row.document) for row in rows}


def store(actor: Actor, provider: Provider, wanted: Mapping[str, Sample]) -> list[str]:
    """Makes these the provider's samples, or raises Invalid. Returns what changed. Call it with the lock held."""
    stored = samples_of(provider)
    wanted = {name: _masked(provider, sample) for name, sample in wanted.items()}
    require_passing(definition_of(provider), wanted)
    changes = {name: "removed" for name in stored if name not in wanted}
    provider.samples.filter(name__in=changes).delete()
    for name, sample in wanted.items():
        if sample != stored.get(name):
            row = {"document": sample.model_dump_json(), "author": actor.name, "saved_at": clock.now()}
            provider.samples.update_or_create(name=name, defaults=row)
            changes[name] = f"{'changed' if name in stored else 'added'}, expects {sample.expect}"
    lines = [f"samples.{name}: {change}" for name, change in changes.items()]
    if lines:
        AuditEntry.record(actor, "provider.samples_changed", provider.name, "; ".join(lines))
    return lines


def _masked(provider: Provider, sample: Sample) -> Sample:
    """Masks the provider's key in a sample, since a pasted reply may echo it, and samples are exported."""
    try:
        mask = mask_for(definition_of(provider).auth, decrypt(provider.encrypted_secret))
    except CannotDecrypt:
        return sample
    headers = {name: mask.text(value, even_short=False) for name, value in sample.headers.items()}
    body, note = (mask.text(text, even_short=False) for text in (sample.body, sample.note))
    return sample.model_copy(update={"body": body, "headers": headers, "note": note})


def mask_new_key(provider: Provider) -> None:
    """Masks a key in the samples that were stored before it was. Call it with the lock held."""
    for name, sample in samples_of(provider).items():
        if (masked := _masked(provider, sample)) != sample:
            provider.samples.filter(name=name).update(document=masked.model_dump_json())


@transaction.atomic
def keep(actor: Actor, provider: Provider, specimen: Specimen, note: str = "") -> tuple[str, Sample]:
    """Keeps a reply with the branch that it takes now. Keeping the same one again changes nothing."""
    actor.require(Role.ADMIN)
    lock_provider(provider)
    if (verdict := specimen.verdict(definition_of(provider))) is None:
        raise Refused("no_such_call", f"{provider.name} has no {specimen.call} call.")
    samples = samples_of(provider)
    sample = _masked(provider, specimen.expecting(verdict)).model_copy(update={"note": note})
    name = name_for(sample, samples)
    store(actor, provider, {name: sample} | samples)
    return name, sample


def name_for(sample: Sample, others: Mapping[str, Sample]) -> str:
    """Returns the name that this reply already has, or else the first free one of "failed", "failed-2" and so on."""
    reply = (sample.call, sample.code, sample.body, sample.headers)
    for name, other in others.items():
        if (other.call, other.code, other.body, other.headers) == reply:
            return name
    is_plain = sample.call == "read" or sample.expect is Branch.LISTED
    stem = sample.expect.value if is_plain else f"{sample.call}-{sample.expect}"
    numbered = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in numbered if name not in others)


def sample_stamp(sample: Sample) -> str:
    """Sums up a sample's reply, since a removed sample's name is given to the next."""
    return stamp_of(sample.call, sample.code, sample.body)


@transaction.atomic
def remove(actor: Actor, provider: Provider, name: str, shown: str | None = None) -> None:
    actor.require(Role.ADMIN)
    lock_provider(provider)
    if not (sample := samples_of(provider).get(name)):
        raise NotFound(f"{provider.name} has no sample named {name!r}.")
    require_unchanged(shown, sample_stamp(sample), f"The sample {name}")
    provider.samples.filter(name=name).delete()
    AuditEntry.record(actor, "provider.samples_changed", provider.name, f"samples.{name}: removed")


def can_keep(call: Call) -> bool:
    return call.kind in BRANCHES and call.http_status is not None and 100 <= call.http_status <= 599


def keep_call(actor: Actor, call: Call) -> tuple[str, Sample]:
    """Keeps the stored reply of a real call as a sample."""
    actor.require(Role.ADMIN)
    task, body = call.task, call.body
    if not can_keep(call):
        raise Refused(
            "no_reply", "A reply to a cancel or a retry call cannot be a sample, nor can a call that had no reply."
        )
    if (body is None and call.body_id) or (body and body.form == Payload.Form.CUT):
        raise Refused("not_whole", "This reply is not stored whole, so it cannot be a sample. Choose another.")
    definition = definition_of(task.provider)
    scope = account_of(task.provider).scope(task)
    specimen = specimen_of(call.kind, Reply(call.http_status or 0, {}, body.text if body else ""), scope)
    verdict = specimen.verdict(definition)
    if verdict and call.raw_status is not None and verdict.parsed.word is None:
        message = "The status cannot be read from the stored body alone. Probe the id instead, which keeps headers too."
        raise Refused("needs_headers", message)
    if _was_judged_by_headers(definition, call):
        message = "What this reply means depends on its headers, which are not stored. Probe the id instead."
        raise Refused("needs_headers", message)
    source = ", as a list showed it" if call.cause == Cause.LIST else ""  # the call holds this task's item alone
    return keep(actor, task.provider, specimen.reduced(definition), f"From task {task.uid}{source}.")


def _was_judged_by_headers(definition: Definition, call: Call) -> bool:
    """Whether they said that its result is whole, or that a fetched text should have been JSON."""
    if call.outcome == Outcome.SUCCEEDED:
        return partial_needs_headers(definition) and (call.kind == CallKind.FETCH or definition.fetch is None)
    return call.kind == CallKind.FETCH and call.outcome == Outcome.UNREADABLE


def specimen_of(kind: str, reply: Reply, scope: Scope) -> Specimen:
    """Turns a reply into a sample that expects nothing yet, shortened to what can be stored."""
    kept = {name: value for name, value in scope["kept"].items() if isinstance(value, str | int | float)}
    headers = {name: storable(value) for name, value in reply.headers.items() if len(value) <= _LONGEST_HEADER}
    about_task = {"id": scope["id"], "workload": scope["workload"], "kept": kept}
    return Specimen.parse(
        {"call": kind, "code": reply.code, "headers": headers, "body": _shortened(reply.text), **about_task}
    )


def _shortened(text: str) -> str:
    """Cuts the long texts and lists of a reply that is too long for a sample, and keeps its shape."""
    if len(text) > MAX_BODY_CHARACTERS:
        value = _cut(parse_reply(text))
        text = value if isinstance(value, str) else compact(value)
    if len(text) > MAX_BODY_CHARACTERS:
        raise Refused("too_long", f"A sample holds {MAX_BODY_CHARACTERS:,} characters at most.")
    return storable(text)


def _cut(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cut(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_cut(child) for child in value[:_SHORTENED_LIST]]
    return f"{value[:_SHORTENED_TEXT]}…" if isinstance(value, str) and len(value) > _SHORTENED_TEXT else value
