"""What a provider's reply means. Nothing here stores anything, so samples and previews are judged the same way."""

from dataclasses import dataclass, field, replace
from typing import Any

from tasks_app.common import mediatypes
from tasks_app.common.addresses import with_whole_urls
from tasks_app.common.jsontext import as_text, compact, is_number
from tasks_app.common.limits import MAX_ID_LENGTH, MAX_KEPT_CHARACTERS, MAX_WORD_LENGTH
from tasks_app.common.masking import Mask
from tasks_app.common.text import storable
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import ExpressionFailed, evaluate, is_true, names_used, value_or_none
from tasks_app.providers.lists import NotAList, Page, id_of_any_length, page_in
from tasks_app.providers.responses import Reply
from tasks_app.providers.specs import FailureSpec, FetchSpec, ListSpec, ReadSpec, RetrySpec, SubmitSpec, UploadSpec
from tasks_app.rules.statuses import ENDINGS, CallKind, ErrorKind, Outcome, failure_of

Scope = dict[str, Any]
_BAD_ENDINGS = (Outcome.FAILED, Outcome.CANCELLED, Outcome.EXPIRED)
_NOT_FROM_THE_JOB = (401, 402, 403, 408, 429, 502, 503, 504)  # a gateway's or the account's


@dataclass
class ParsedReply:
    """All that one call told us."""

    outcome: Outcome
    problem: str = ""  # why the call failed, in our words
    reply: Reply | None = None
    code: int | None = None  # after `treat_as`
    word: str | None = None
    provider_task_id: str = ""
    result: Any = None
    is_partial: bool = False
    error: Any = None  # what `read.error` gives; with None, the error is the whole body
    error_code: str = ""
    error_kind: ErrorKind = ErrorKind.UNCLASSIFIED
    progress: float | None = None
    kept: dict[str, Any] = field(default_factory=dict)
    charge: float | None = None  # what `cost.charged` gives
    page: Page | None = None  # of a list
    ending: "ParsedReply | None" = None  # of a submit that was answered at once: the same reply, as a read


def judge(definition: Definition, kind: CallKind, reply: Reply, task_scope: Scope) -> ParsedReply:
    """Works out what a reply to one kind of call means, under a definition."""
    scope = _with_reply(task_scope, reply)
    treated = value_or_none(definition.treat_as, scope)
    code = int(treated) if is_number(treated) and 100 <= treated <= 599 else reply.code
    scope["code"] = code
    spec = definition.calls.get(kind)
    if isinstance(spec, FailureSpec) and code not in _NOT_FROM_THE_JOB:
        parsed = _judge_failure(definition, spec, scope)
    elif not 200 <= code < 300:
        parsed = _judge_refusal(definition, kind, code, scope)
        if parsed.problem and code != reply.code:
            parsed.problem = f"HTTP {reply.code}, treated as {code}"
    elif isinstance(spec, ReadSpec):
        parsed = _judge_read(definition, scope)
    elif isinstance(spec, FetchSpec):
        parsed = _judge_fetch(definition, spec, reply, scope)
    elif isinstance(spec, SubmitSpec):
        parsed = _judge_submit(definition, spec, scope)
    elif isinstance(spec, ListSpec):
        parsed = _judge_list(spec, scope)
    elif isinstance(spec, UploadSpec):
        parsed = _judge_upload(spec, scope)
    elif isinstance(spec, RetrySpec):
        parsed = _judge_acceptance(spec.id or "id", spec.keep, scope)
    else:
        parsed = ParsedReply(Outcome.ACCEPTED, provider_task_id=scope["id"] or "")
    charge = definition.cost.charge_in(scope)
    for each in filter(None, (parsed, parsed.ending)):
        each.reply, each.code, each.charge = reply, code, charge
        each.is_partial |= _may_not_be_whole(definition, each.result, reply)
    return parsed


def _may_not_be_whole(definition: Definition, result: Any, reply: Reply) -> bool:
    """Whether the result has bytes that were not text, or only headers that are gone could say that it is whole."""
    if result is not None and reply.lacks_headers and partial_needs_headers(definition):
        return True
    return reply.garbles(result)


def partial_needs_headers(definition: Definition) -> bool:
    partial = (definition.fetch or definition.read).partial
    return partial is not None and "headers" in names_used(partial)


def is_missing_its_result(definition: Definition, kind: CallKind, parsed: ParsedReply) -> bool:
    """Says whether a reply tells of success, should carry the result, and does not."""
    reads_carry_it = definition.read.result is not None and definition.fetch is None
    should_carry_it = kind is CallKind.FETCH or reads_carry_it
    return parsed.outcome is Outcome.SUCCEEDED and should_carry_it and parsed.result is None


def judge_again(definition: Definition, word: str, reply: Reply, task_scope: Scope) -> ParsedReply:
    """Judges a stored read under a newer definition.

    Headers are not stored, so `word`, the status seen then, is used if the body gives none.
    """
    parsed = judge(definition, CallKind.READ, reply, task_scope)
    if parsed.word is None:
        parsed = _describe(definition, word, _with_reply(task_scope, reply))
        parsed.reply = reply
        parsed.is_partial |= _may_not_be_whole(definition, parsed.result, reply)
    return parsed


def _with_reply(task_scope: Scope, reply: Reply) -> Scope:
    return {**task_scope, "code": reply.code, "headers": reply.headers, "body": reply.body, "text": reply.text}


def _judge_refusal(definition: Definition, kind: CallKind, code: int, scope: Scope) -> ParsedReply:
    """Judges a reply whose HTTP status is not 2xx."""
    if kind is CallKind.READ and code in (404, 410):
        return ParsedReply(Outcome.NOT_FOUND)
    ending = definition.fetch.ending if kind is CallKind.FETCH and definition.fetch else None
    word = _label(value_or_none(ending, scope))
    if definition.statuses.meaning(word) in _BAD_ENDINGS:
        return _describe(definition, word, scope)
    error_code = _label(value_or_none(definition.read.error_code, scope))
    if kind is CallKind.FETCH and code in (400, 422):
        return ParsedReply(Outcome.FAILED, error_code=error_code, error_kind=ErrorKind.PERMANENT)
    redirect = ": redirects are not followed" if 300 <= code < 400 else ""
    return ParsedReply(failure_of(code), f"HTTP {code}{redirect}", error_code=error_code)


def _judge_fetch(definition: Definition, fetch: FetchSpec, reply: Reply, scope: Scope) -> ParsedReply:
    if scope["code"] == 202:  # the result is still being made
        return ParsedReply(Outcome.RUNNING)
    if reply.is_file:
        result = {"file": 0, "content_type": mediatypes.of_header(reply.content_type)}
        return ParsedReply(Outcome.SUCCEEDED, result=result, is_partial=is_true(fetch.partial, scope))
    if reply.is_broken_json:
        return ParsedReply(Outcome.UNREADABLE, "the reply is JSON that is cut short or damaged")
    is_partial = scope["code"] == 206 or is_true(fetch.partial, scope)
    return ParsedReply(Outcome.SUCCEEDED, result=_result(definition, fetch.result, scope), is_partial=is_partial)


def _judge_failure(definition: Definition, failure: FailureSpec, scope: Scope) -> ParsedReply:
    """Takes the error from a reply, whatever its HTTP status: many APIs give the job's own."""
    error_code = _label(value_or_none(failure.error_code, scope))
    error = value_or_none(failure.error, scope)
    return ParsedReply(
        Outcome.FAILED, error=error, error_code=error_code, error_kind=definition.errors.kind(error_code)
    )


def _judge_list(spec: ListSpec, scope: Scope) -> ParsedReply:
    try:
        return ParsedReply(Outcome.ACCEPTED, page=page_in(spec, scope))
    except NotAList as error:
        return ParsedReply(Outcome.UNREADABLE, str(error))


def _judge_upload(upload: UploadSpec, scope: Scope) -> ParsedReply:
    if (value := value_or_none(upload.value, scope)) in (None, "", [], {}):
        return ParsedReply(Outcome.UNREADABLE, f"`{upload.value}` gives nothing in this reply")
    return ParsedReply(Outcome.ACCEPTED, result=value)


def _judge_submit(definition: Definition, submit: SubmitSpec, scope: Scope) -> ParsedReply:
    parsed = _judge_acceptance(submit.id, submit.keep, scope)
    if submit.may_end:
        as_a_read = _judge_read(definition, scope | {"id": parsed.provider_task_id or None, "kept": parsed.kept})
        if as_a_read.outcome in ENDINGS:
            return replace(parsed, outcome=Outcome.ACCEPTED, problem="", ending=as_a_read)
    return parsed


def _judge_acceptance(id_expression: str, keep: dict[str, str], scope: Scope) -> ParsedReply:
    if not (found := id_of_any_length(value_or_none(id_expression, scope))):
        return ParsedReply(Outcome.UNREADABLE, f"`{id_expression}` gives no usable id in this reply")
    if len(found.encode()) > MAX_ID_LENGTH:
        return ParsedReply(Outcome.UNREADABLE, f"`{id_expression}` gives an id of more than {MAX_ID_LENGTH:,} bytes")
    return ParsedReply(Outcome.ACCEPTED, provider_task_id=found, kept=_kept(keep, {**scope, "id": found}))


def _judge_read(definition: Definition, scope: Scope) -> ParsedReply:
    try:
        value = evaluate(definition.read.status, scope)
    except ExpressionFailed as error:
        return ParsedReply(Outcome.UNREADABLE, str(error))
    # A list or an object is no word, and storing it as one would show support a part of the reply.
    word = "" if isinstance(value, dict | list) else _label(value)
    if not word.strip():
        return ParsedReply(Outcome.UNREADABLE, f"`{definition.read.status}` gives no status in this reply")
    return _describe(definition, word, scope)


def _describe(definition: Definition, word: str, scope: Scope) -> ParsedReply:
    """Looks up a status word, and takes from the reply what goes with it: the result, the error or the progress."""
    read = definition.read
    parsed = ParsedReply(definition.statuses.meaning(word), word=word, kept=_kept(read.keep, scope))
    if parsed.outcome is Outcome.SUCCEEDED:
        parsed.result = _result(definition, read.result, scope)
        parsed.is_partial = is_true(read.partial, scope | {"kept": scope["kept"] | parsed.kept})
    elif parsed.outcome in _BAD_ENDINGS:
        parsed.error = value_or_none(read.error, scope)
        parsed.error_code = _label(value_or_none(read.error_code, scope))
        parsed.error_kind = definition.errors.kind(parsed.error_code)
    else:
        parsed.progress = _progress(read, scope)
    return parsed


def _progress(read: ReadSpec, scope: Scope) -> float | None:
    """The share of the job that is done, from 0 to 1, if the reply tells it."""
    done = value_or_none(read.progress, scope)
    if not is_number(done):
        return None
    total = value_or_none(read.progress_total, scope) if read.progress_total else read.progress_max
    if is_number(total) and total > 0:
        return min(max(done, 0), total) / total
    return None


def result_in_read(definition: Definition, reply: Reply, task_scope: Scope) -> Any:
    """The result that a read's reply would give, if its word meant success."""
    return _result(definition, definition.read.result, _with_reply(task_scope, reply))


def _result(definition: Definition, expression: str | None, scope: Scope) -> Any:
    result = value_or_none(expression, scope)
    if isinstance(result, str) and not result.strip():
        return None
    return with_whole_urls(result, definition.base_url) if definition.links.relative else result


def _label(value: Any) -> str:
    return storable((as_text(value) or "")[:MAX_WORD_LENGTH])


def _kept(keep: dict[str, str], scope: Scope) -> dict[str, Any]:
    """Evaluates `keep`. The values go on the task's row, so a huge one, or one that PostgreSQL refuses, is left out."""
    values = ((name, value_or_none(expression, scope)) for name, expression in keep.items())
    return {name: value for name, value in values if value is not None and _fits_the_row(value)}


def _fits_the_row(value: Any) -> bool:
    try:
        text = compact(value)
    except ValueError:
        return False
    has_nul_or_surrogate = "\\u0000" in text or "\\ud" in text
    return len(text) <= MAX_KEPT_CHARACTERS and not has_nul_or_surrogate


def masked(parsed: ParsedReply, mask: Mask) -> ParsedReply:
    """Masks the secret throughout a parsed reply, in place.

    This comes after judging, so that it can never change what a reply means.
    """
    parsed.problem = storable(mask.text(parsed.problem))
    if (reply := parsed.reply) is None:
        return parsed
    # JSON can spell any character as an escape, so the decoded text is searched too.
    is_json = isinstance(reply.body, dict | list | str) and reply.body != reply.text
    unescaped = compact(reply.body) if is_json and "\\" in reply.text else reply.text
    if mask.found_in(unescaped):
        reply.text = compact(mask.value(reply.body)) if is_json else mask.text(reply.text)
        del reply.body  # the cached property, which is then parsed again from the masked text
    elif not mask.found_in("\n".join(reply.headers.values())):
        return parsed
    reply.headers = {name: mask.text(value, even_short=False) for name, value in reply.headers.items()}
    for each in filter(None, (parsed, parsed.ending)):
        each.result, each.error, each.kept = mask.value([each.result, each.error, each.kept])
        each.word, each.error_code = mask.value([each.word, each.error_code])
    if page := parsed.page:
        items = [replace(it, id=mask.text(it.id, even_short=False), body=mask.value(it.body)) for it in page.items]
        parsed.page = replace(page, items=items, cursor=page.cursor and mask.text(page.cursor, even_short=False))
    parsed.provider_task_id = mask.text(parsed.provider_task_id, even_short=False)
    return parsed
