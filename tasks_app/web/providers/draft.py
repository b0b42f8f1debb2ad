"""The editor's form: a field for each usual key, and TOML for the rest. Between them they hold a whole definition."""

import contextlib
import copy
import re
from functools import cached_property
from typing import Any, get_args

from django import forms
from django.http import QueryDict

from tasks_app.common.errors import Invalid
from tasks_app.common.jsontext import as_text
from tasks_app.common.text import folded, trimmed
from tasks_app.models import PollingProfile
from tasks_app.providers import tomlfile
from tasks_app.providers.definition import DEFAULT_STATUSES, Auth, Definition
from tasks_app.providers.tables import parse_definition
from tasks_app.web.providers.fields import code_field, key_field, name_field

MEANINGS = ("queued", "running", "succeeded", "failed", "cancelled", "expired", "needs_input", "not_found")
_AUTH_KINDS = {
    "header": "A key in a header",
    "basic": "User and password",
    "oauth2": "OAuth2 client credentials",
    "google": "Google service account",
    "none": "None",
}
_TEXTS = (
    *("base_url", "auth.kind", "profile", "requests_per_minute", "max_concurrency", "max_running", "cancel.url"),
    *(f"read.{key}" for key in ("url", "status", "result", "error", "error_code", "progress", "progress_max")),
    *(f"submit.{key}" for key in ("url", "id", "idempotency_header")),
    "files.links",
)
_LISTS = (
    *(f"statuses.{meaning}" for meaning in MEANINGS),
    "errors.transient",
    "errors.permanent",
    "files.paths",
    "files.origins",
)
_URLS = ("read.url", "submit.url", "cancel.url")
_CAPS = "workload_max_running"
FIELD_OF = {key: key.replace(".", "_") for key in (*_TEXTS, *_LISTS)}
_HEADER = re.compile(r"([^:]+):\s*(.*)<key>", re.IGNORECASE)  # not {key}, which in a URL is the attempt's
_CAP = re.compile(r"""(["']?)(.+?)\1\s*(?:=|:\s|:(?=[0-9]+$))\s*([^=:\s]+)""")
_REST_EXAMPLE = 'headers = { X-Api-Version = "2" }\nhook = { id = "body.task_id" }\n\n[submit]\nbody = "{input: input}"'
# So that a reply can be judged, or an id read, before the rest has been typed. Nothing is ever sent to this address.
_STAND_INS = {"base_url": "https://stand-in.invalid", "read.url": "/{id}", "read.status": "body.status"}


class DraftForm(forms.Form):
    name = name_field()
    base_url = code_field("Address", "Every URL below is appended to it.", "https://api.example.com")
    auth_kind = forms.ChoiceField(
        label="Authentication",
        choices=[(kind, _AUTH_KINDS.get(kind, kind)) for kind in get_args(Auth.model_fields["kind"].annotation)],
    )
    auth_header = code_field("Header", "With <key> where the key goes.", "X-Api-Key: <key>")
    secret = key_field()

    read_url = code_field("Status URL", "With {id} where the task's id goes.", "/v1/tasks/{id}")
    provider_task_id = code_field("Or an existing id", "Reading it starts no work.")
    workload = code_field("Its workload")
    read_reply = code_field(
        "A real reply",
        "A body, or all that curl -i prints. Try a finished task, and a failed one.",
        '{"status": "completed", "output": {"url": "…"}}',
        rows=11,
    )
    read_status = code_field("Status", "", "such as body.status")
    read_result = code_field("Result", "", "such as body.output")
    read_error = code_field("Error", "", "such as body.error")
    read_error_code = code_field("Error code", "", "such as body.error.code")
    read_progress = code_field("Progress", "", "such as body.progress")
    read_progress_max = code_field("Progress is out of", "", "100")

    files_links = code_field(
        "Files to keep",
        "files.links: JMESPath over the result. Empty for the links that are known to expire, and data: URIs.",
        "such as result.images[].url",
    )
    files_paths = code_field(
        "Paths that get the key",
        "files.paths, on the provider's own address. * is a wildcard.",
        "such as /v1/files/*/content",
    )
    files_origins = code_field(
        "Private origins", "files.origins, which never get the key.", "such as http://10.0.0.7:9000"
    )

    errors_transient = code_field("Transient error codes", "A retry may work. * is a wildcard.")
    errors_permanent = code_field("Permanent error codes", "The same input would fail again.")

    submit_url = code_field("Submit URL", "A task's input is POSTed here.", "/v1/tasks")
    submit_reply = code_field("A real reply to a submit", "", '{"id": "task-123"}', rows=3)
    submit_id = code_field("Id", "Where that reply has the new task's id.", "such as body.id")
    submit_idempotency_header = code_field(
        "Idempotency header", "Only if the provider documents one: a lost submit is sent again under it."
    )
    cancel_url = code_field("Cancel URL", "If it has one, such as /v1/tasks/{id}/cancel.")

    profile = forms.ChoiceField(label="Polling profile", required=False)
    requests_per_minute = code_field("Requests a minute", "Of every kind. Empty for no limit.")
    max_concurrency = code_field("Calls at once", "", str(Definition.model_fields["max_concurrency"].default))
    max_running = code_field("Jobs at once", "More wait in the queue. Empty for no limit.")
    workload_max_running = code_field(
        "Jobs at once, by workload",
        "One a line. * is a wildcard, and all the workloads that a line matches share its places.",
        "video-* = 2",
        rows=2,
    )

    rest = code_field(
        "Other keys, as TOML",
        "Any key of a provider's table, such as headers, fetch, retry, treat_as, cost, gateway or auth.token_url.",
        _REST_EXAMPLE,
        rows=10,
    )
    note = forms.CharField(label="Why", required=False, help_text="Kept with the version.")

    use_required_attribute = False

    def __init__(self, data: QueryDict | None = None, *, is_new: bool, start: Definition | None = None) -> None:
        super().__init__(data, initial=initial_values(start) if data is None else None)
        del self.fields["note" if is_new else "name"]
        for meaning in MEANINGS:
            self.fields[f"statuses_{meaning}"] = code_field(meaning.replace("_", " ").capitalize())
        names = PollingProfile.objects.order_by("name").values_list("name", flat=True)
        self.fields["profile"].choices = [("", "The default"), *((name, name) for name in names)]  # type: ignore[attr-defined]
        for name, field in self.fields.items():
            field.widget.attrs["aria-describedby"] = f"notes-{name}"
        in_toml = tomlfile.loads(self.initial.get("rest", ""))
        for key, name in (FIELD_OF | {_CAPS: _CAPS}).items():
            if _get(in_toml, key) is not None or _get(in_toml, f"{key}_from"):
                self.fields[name].widget.attrs["placeholder"] = "set under “Other keys”"

    @property
    def word_fields(self) -> list[forms.BoundField]:
        return [self[f"statuses_{meaning}"] for meaning in MEANINGS]

    def text(self, name: str) -> str:
        return trimmed(self.data.get(name, "")).replace("\r\n", "\n")

    @cached_property
    def table(self) -> dict[str, Any]:
        """The definition's table, from the fields and the TOML together. Raises Invalid, by the definition's keys."""
        table = self._rest()
        values: dict[str, Any] = {key: self.text(FIELD_OF[key]) for key in _TEXTS} | self._header()
        values |= {key: _words_in(self.text(FIELD_OF[key])) for key in _LISTS}
        values[_CAPS] = _caps_in(self.text(_CAPS))
        base = values["base_url"].rstrip("/")
        for key in _URLS:
            if base and values[key].startswith(f"{base}/"):
                values[key] = values[key].removeprefix(base)  # pasted whole
        for key, value in values.items():
            if value or key == "auth.prefix":  # an empty prefix replaces the default, "Bearer "
                _put(table, key, value)
        return table

    def lacks_url(self, key: str) -> bool:
        """Whether `key` is a call's URL that is given neither in its field nor among the other keys."""
        if key not in _URLS or self.text(FIELD_OF[key]):
            return False
        return _get(self.table, key) is None and _get(self.table, f"{key}_from") is None

    def _rest(self) -> dict[str, Any]:
        """The table in the “Other keys” field."""
        try:
            table = tomlfile.loads(self.text("rest"))
        except Invalid as error:
            raise error.under("rest") from None
        elsewhere = {
            "secret": "goes in the Key field",
            "samples": "are added with “Keep as a sample”, or by an import",
            "preset": "is remembered by itself: leave it out here",
            "providers": "is the heading of a whole file: leave it out here, or import the file",
        }
        if faults := {key: fault for key, fault in elsewhere.items() if key in table}:
            raise Invalid(faults).under("rest")
        return table

    def _header(self) -> dict[str, str]:
        if not (text := self.text("auth_header")):
            return {}
        if not (found := _HEADER.fullmatch(text)):
            raise Invalid({"auth.name": "must look like Authorization: Bearer <key>, with the key itself left out"})
        return {"auth.name": found[1], "auth.prefix": found[2]}

    def part(self, *needed: str) -> Definition:
        """The definition as far as it has been typed, with stand-ins for what is missing, but not for `needed`."""
        table = copy.deepcopy(self.table)
        for key, stand_in in _STAND_INS.items():
            has_url_from = key == "read.url" and _get(table, "read.url_from")
            if key not in needed and not has_url_from:
                _put(table, key, stand_in, unless_set=True)
        if "submit" in table or self.text("submit_reply"):
            _put(table, "submit.id", "body.id", unless_set=True)
            if not _get(table, "submit.url_from"):
                _put(table, "submit.url", "/", unless_set=True)
        return parse_definition(table)


def field_at_fault(key: str) -> tuple[str, str]:
    """The field that holds a key, and the key itself if that field holds many."""
    if key.startswith(f"{_CAPS}."):
        return _CAPS, key.removeprefix(f"{_CAPS}.")
    aliases = {"auth.name": "auth_header", "auth.prefix": "auth_header", "read": "read_url"}
    if name := aliases.get(key) or FIELD_OF.get(re.sub(r"\.\d+$", "", key)):
        return name, ""
    return (key, "") if key in DraftForm.base_fields else ("rest", key.removeprefix("rest."))


def editable(definition: Definition | None) -> dict[str, Any]:
    """The definition's table, with the defaults that the form spells out."""
    table = definition.as_written() if definition else {}
    table["statuses"] = (definition.statuses if definition else DEFAULT_STATUSES).model_dump(exclude_defaults=True)
    auth = definition.auth if definition else Auth()
    table["auth"] = auth.model_dump(exclude_none=True, exclude=None if auth.optional else {"optional"})
    return table


def initial_values(definition: Definition | None) -> dict[str, str]:
    return spread(editable(definition))


def spread(table: dict[str, Any]) -> dict[str, str]:
    """Spreads an `editable` table over the form's fields. A value that its field could not give back stays in TOML."""
    table = copy.deepcopy(table)
    values = dict.fromkeys((*FIELD_OF.values(), _CAPS, "auth_header"), "")
    if not table["auth"]["prefix"].startswith(" "):
        values["auth_header"] = f"{table['auth'].pop('name')}: {table['auth'].pop('prefix')}<key>"
    for key, name in FIELD_OF.items():
        value = _get(table, key)
        text = ", ".join(value) if isinstance(value, list) else (as_text(value) or "")
        a_word_has_a_comma = isinstance(value, list) and any("," in word for word in value)
        if text and text.isprintable() and not a_word_has_a_comma:
            values[name] = text.removesuffix(".0") if isinstance(value, float) else text
            _remove(table, key)
    if caps := _caps_as_lines(table.get(_CAPS, {})):
        values[_CAPS] = caps
        del table[_CAPS]
    return values | {"rest": tomlfile.dumps(table)}


def _words_in(text: str) -> list[str]:
    return [word for word in map(trimmed, text.split(",")) if word]


def _caps_in(text: str) -> dict[str, str]:
    """Reads "video-* = 2" from each line. A table pasted from TOML or JSON works too."""
    text = re.sub(rf"^\[.*{_CAPS}\]|^{_CAPS}\s*=(?=\s*{{)", "", text).strip().removeprefix("{").removesuffix("}")
    caps: dict[str, str] = {}
    for entry in filter(None, map(trimmed, re.split(r"[\n,]", text))):
        if not (found := _CAP.fullmatch(entry)):
            raise Invalid({_CAPS: f"cannot read “{entry[:80]}”: write a workload, = and a number, as in video-* = 2"})
        if folded(found[2]) in map(folded, caps):
            raise Invalid({_CAPS: f"has {found[2][:80]} twice"})
        caps[found[2]] = found[3]
    return caps


def _caps_as_lines(caps: dict[str, int]) -> str:
    """Writes caps one to a line. Empty if they would not be read back as they are."""
    text = "\n".join(f"{workload} = {most}" for workload, most in caps.items())
    with contextlib.suppress(Invalid):
        if _caps_in(text) == {workload: str(most) for workload, most in caps.items()}:
            return text
    return ""


def _get(table: dict[str, Any], key: str) -> Any:
    outer, _, inner = key.rpartition(".")
    parent = table.get(outer) if outer else table
    return parent.get(inner) if isinstance(parent, dict) else None


def _put(table: dict[str, Any], key: str, value: Any, *, unless_set: bool = False) -> None:
    """Sets a dotted key. Another value that is already there is a fault, or with `unless_set` is left."""
    outer, _, inner = key.rpartition(".")
    parent = table.setdefault(outer, {}) if outer else table
    if not isinstance(parent, dict):
        raise Invalid({f"rest.{outer}": "must be a table"})
    if parent.setdefault(inner, value) != value and not unless_set:
        raise Invalid({key: "is also set among the other keys: keep one of the two"})


def _remove(table: dict[str, Any], key: str) -> None:
    outer, _, inner = key.rpartition(".")
    del (table[outer] if outer else table)[inner]
    if outer and not table[outer]:
        del table[outer]
