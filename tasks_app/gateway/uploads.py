"""An SDK's upload: it is stored, passed on, and may then be named only by the token that made it."""

from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import HttpResponse

from tasks_app.api.file_transfers import body_chunks, declared_size
from tasks_app.common.errors import Invalid, NotFound, Refused, Unavailable
from tasks_app.common.jsontext import as_text, texts_in
from tasks_app.common.limits import MAX_ADDRESS_LENGTH
from tasks_app.common.text import storable
from tasks_app.db import release_connection
from tasks_app.files import uploads
from tasks_app.gateway import answers, bodies
from tasks_app.gateway.calls import GatewayCall
from tasks_app.models import ForwardedUpload, Task, Upload
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.names import profile_named
from tasks_app.providers.specs import UploadSpec
from tasks_app.rules.profile import DEFAULT_PROFILE
from tasks_app.rules.statuses import CallKind, Cause, Outcome
from tasks_app.tasks import input_files
from tasks_app.tasks.call_slots import call_slot
from tasks_app.tasks.calls import CallResult, PlannedCall, Subject, perform_now
from tasks_app.tasks.transaction import open_transaction

_UNNAMED = "upload"
_VALUES_A_QUERY = 500


def pass_on(call: GatewayCall, spec: UploadSpec) -> HttpResponse:
    """Stores the file, makes the definition's upload call with it, and answers with the provider's reply."""
    call.actor.require_provider(call.provider.name)
    if call.provider.archived_at:
        raise Invalid({"provider": f"{call.provider.name} is archived, and takes no new work"})
    answers.require_a_thread(call.visit)
    uploads.check(call.actor, _UNNAMED, declared_size(call.request))
    release_connection()
    upload = _received(call, spec)
    parsed = _send(call, upload).parsed
    if parsed.reply and parsed.outcome is Outcome.ACCEPTED:
        ForwardedUpload.objects.create(
            upload=upload, provider=call.provider, value=storable(as_text(parsed.result) or "")
        )
    elif not (parsed.reply and parsed.outcome is Outcome.REJECTED):  # the trouble is not with the caller's file
        raise Unavailable("upload_failed", f"The provider did not take the file: {parsed.problem}.")
    return answers.reply(parsed.reply.code, parsed.reply.text)


def store_part(call: GatewayCall, file: UploadedFile) -> Upload:
    name = file.name or _UNNAMED
    uploads.check(call.actor, name, file.size or 0)
    return uploads.store(call.actor, name, file.content_type or "", file.chunks())


def named_in(call: GatewayCall, task_input: Any) -> list[Upload]:
    """Finds the token's own uploads that an input names by the provider's values. It may name no other."""
    if call.definition.upload is None:
        return []
    texts = list({storable(text) for text in texts_in(task_input) if len(text) <= MAX_ADDRESS_LENGTH})
    forwarded = ForwardedUpload.objects.filter(provider=call.provider).select_related("upload")
    known = [
        found
        for start in range(0, len(texts), _VALUES_A_QUERY)
        for found in forwarded.filter(value__in=texts[start : start + _VALUES_A_QUERY])
    ]
    own = {found.value: found.upload for found in known if found.upload.owner == call.actor.name}
    must_be_own = set(texts_in(value_or_none(call.definition.gateway.own_files, {"input": task_input})))
    if others := (must_be_own | {found.value for found in known}) - own.keys():
        raise NotFound(f"This token has not uploaded the file {storable(min(others)[:100])!r} through the gateway.")
    return list(own.values())


def _received(call: GatewayCall, spec: UploadSpec) -> Upload:
    if spec.field is None:
        return uploads.store(call.actor, _UNNAMED, call.request.content_type or "", body_chunks(call.request))
    with bodies.parts_of(call) as (fields, files):
        if len(files.getlist(spec.field)) != 1:
            raise Invalid({spec.field: "must be one file, as a part of a multipart body"})
        if differing := [name for name, value in spec.form.items() if fields.get(name, value) != value]:
            raise Invalid({differing[0]: f"must be {spec.form[differing[0]]} for an upload through Longwatch"})
        return store_part(call, files.getlist(spec.field)[0])


def _send(call: GatewayCall, upload: Upload) -> CallResult:
    timeout = profile_named(call.definition.profile or DEFAULT_PROFILE).current().values.submit_timeout
    planned = PlannedCall(
        call.account, CallKind.UPLOAD, Cause.GATE, call.account.scope(Task()), timeout, Subject.none()
    )
    planned.attachments = {upload.uid: input_files.attachment_of(upload)}
    try:
        with call_slot(call.account, planned.longest, background=False):
            release_connection()
            result = perform_now(planned)
    except Refused as held_back:
        raise Unavailable("held_back", f"The file was not passed on, because {held_back.message}.") from None
    with open_transaction([call.provider.pk]) as tx:
        tx.tally(call.provider.pk, CallKind.UPLOAD, result.parsed.outcome, result.sent_at, result.returned_at)
    return result
