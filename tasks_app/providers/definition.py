"""The schema of a provider's definition. Unknown keys are errors."""

import builtins
import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, model_validator

from tasks_app.common import addresses
from tasks_app.common.errors import FaultAt, Invalid
from tasks_app.common.text import folded, matches_any
from tasks_app.providers.costs import Cost
from tasks_app.providers.expressions import (
    LIST_NAMES,
    SECRET,
    ErrorExpression,
    ReplyExpression,
    ResultExpression,
    TaskExpression,
    names_used,
)
from tasks_app.providers.fields import (
    BaseUrl,
    HeaderName,
    Headers,
    HeaderValue,
    JobCount,
    Lower,
    Origin,
    PathPattern,
    ProfileName,
    Table,
    TokenUrl,
    ValueName,
    Word,
)
from tasks_app.providers.gateway import Gateway
from tasks_app.providers.specs import (
    CallSpec,
    CancelSpec,
    FailureSpec,
    FetchSpec,
    ListSpec,
    ReadSpec,
    RetrySpec,
    SubmitSpec,
    UploadSpec,
)
from tasks_app.rules.statuses import CallKind, ErrorKind, Outcome

TEMPLATE_NAMES = frozenset({"id", "workload", "key"})
_BEFORE_AN_ID = (CallKind.UPLOAD, CallKind.SUBMIT)
_KEY_HEADER = re.compile(r"authorization|.*(api|subscription)[-_]?key", re.IGNORECASE)


class Statuses(Table):
    """The provider's status words, listed under what each means."""

    queued: list[Word] = []
    running: list[Word] = []
    needs_input: list[Word] = []
    succeeded: list[Word] = []
    failed: list[Word] = []
    cancelled: list[Word] = []
    expired: list[Word] = []
    not_found: list[Word] = []
    otherwise: Annotated[Literal["running"], Lower] | None = None

    @cached_property
    def meanings(self) -> dict[str, Outcome]:
        found: dict[str, Outcome] = {}
        for meaning, words in self.model_dump(exclude={"otherwise"}).items():
            for word in words:
                first = found.setdefault(folded(word), Outcome(meaning))
                if first != meaning:
                    raise FaultAt(meaning, f"has {word!r}, which is also under {first}")
        return found

    @model_validator(mode="after")
    def _each_word_has_one_meaning(self) -> Self:
        _ = self.meanings
        return self

    def meaning(self, word: str) -> Outcome:
        return self.meanings.get(folded(word), Outcome.RUNNING if self.otherwise else Outcome.UNKNOWN_WORD)


DEFAULT_STATUSES = Statuses(
    queued=["queued", "pending"],
    running=["running", "processing"],
    succeeded=["succeeded", "completed"],
    failed=["failed", "error"],
    cancelled=["cancelled", "canceled"],
    expired=["expired"],
)


class Errors(Table):
    """The provider's error codes, by whether a retry could help."""

    transient: list[Word] = []
    permanent: list[Word] = []

    def kind(self, code: str) -> ErrorKind:
        """Classifies an error code.

        A code listed outright beats a wildcard. Between equals, permanent wins, since it cannot overspend.
        """
        code = folded(code)
        lists = {
            ErrorKind.PERMANENT: [folded(pattern) for pattern in self.permanent],
            ErrorKind.TRANSIENT: [folded(pattern) for pattern in self.transient],
        }
        listed = [kind for kind, patterns in lists.items() if code in patterns]
        matched = [kind for kind, patterns in lists.items() if code and matches_any(patterns, code)]
        candidates = listed or matched
        return candidates[0] if candidates else ErrorKind.UNCLASSIFIED


class Auth(Table):
    """How calls are authenticated with the provider's secret."""

    kind: Annotated[Literal["none", "header", "basic", "oauth2", "google"], Lower] = "header"
    name: HeaderName = "Authorization"
    prefix: HeaderValue = "Bearer "
    optional: bool = False  # the server may ask for no key, so the lack of one is no fault
    token_url: TokenUrl | None = None
    client_id: Word | None = None
    scope: Word | None = None
    audience: Word | None = None

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        keys_by_kind = {"oauth2": {"token_url", "client_id", "scope", "audience"}, "google": {"token_url", "scope"}}
        allowed = keys_by_kind.get(self.kind, set())
        for key in ("token_url", "client_id", "scope", "audience"):
            if getattr(self, key) and key not in allowed:
                raise FaultAt(key, f"has no use with the kind {self.kind}")
            if self.kind == "oauth2" and key in ("token_url", "client_id") and not getattr(self, key):
                raise FaultAt(key, "is required for oauth2")
        return self

    @property
    def uses_tokens(self) -> bool:
        return self.kind in ("oauth2", "google")


class Hook(Table):
    """Where a provider's callback has the id of its job."""

    id: ReplyExpression


class Links(Table):
    """How the links in a result are resolved, and when they expire."""

    relative: bool = False  # each `url` in a result is resolved against base_url before it is stored
    expires_key: Word | None = None  # the key beside a link that holds its expiry
    lifetime: Annotated[float, Field(gt=0, le=10 * 366 * 86400)] | None = None  # else: seconds from the task's end


class Files(Table):
    """Which files of a result are kept, and where they may be fetched from."""

    links: ResultExpression | None = None  # without it, each link that is known to expire, and each data: URI
    error_links: ErrorExpression | None = None  # what was paid for by a job that did not succeed
    paths: list[PathPattern] = []  # on the provider's own origins; they are fetched with the key
    origins: list[Origin] = []  # they may be private, and never get the key


class Definition(Table):
    """All that Longwatch knows of a provider's API: its address, limits, calls and words."""

    base_url: BaseUrl
    other_origins: builtins.list[Origin] = []
    auth: Auth = Auth()
    headers: Headers = {}

    profile: ProfileName | None = None
    workload_profiles: dict[Word, ProfileName] = {}
    workloads: builtins.list[Word] = []
    default_workload: Word | None = None  # for a task that names none
    clients_may_watch: bool = False
    watchable_ids: builtins.list[Word] = []  # where an id is a path, these keep a typed one from naming just anything
    url_values: dict[ValueName, TaskExpression] = {}  # further {NAME}s for URLs

    requests_per_minute: Annotated[float, Field(ge=0.01)] | None = None
    max_concurrency: Annotated[int, Field(ge=1, le=100_000)] = 200
    max_running: JobCount | None = None
    workload_max_running: dict[Word, JobCount] = {}
    resend_on: builtins.list[Annotated[int, Field(ge=400, le=599)]] = []

    upload: UploadSpec | None = None
    submit: SubmitSpec | None = None
    read: ReadSpec
    fetch: FetchSpec | None = None
    list: ListSpec | None = None
    failure: FailureSpec | None = None
    cancel: CancelSpec | None = None
    retry: RetrySpec | None = None
    hook: Hook | None = None

    treat_as: ReplyExpression | None = None
    statuses: Statuses = DEFAULT_STATUSES
    errors: Errors = Errors()
    links: Links = Links()
    files: Files = Files()
    cost: Cost = Cost()
    gateway: Gateway = Gateway()

    @model_validator(mode="after")
    def _urls_name_what_exists(self) -> Self:
        kept = {name for spec in (self.submit, self.read, self.retry) if spec for name in spec.keep}
        for kind, spec in self.calls.items():
            # Before its submit, a task has no id and nothing kept.
            of_the_task = TEMPLATE_NAMES - {"id"} if kind in _BEFORE_AN_ID else TEMPLATE_NAMES | kept
            known = set(LIST_NAMES) if kind is CallKind.LIST else {*self.url_values, *of_the_task}
            if unknown := sorted(addresses.placeholders(spec.template or "") - known):
                key = "url" if spec.url_from is None else "fallback_url"
                raise FaultAt(f"{kind}.{key}", f"has {{{unknown[0]}}}, but can use only {', '.join(sorted(known))}")
        if taken := sorted(set(self.url_values) & (TEMPLATE_NAMES | kept)):
            raise FaultAt(f"url_values.{taken[0]}", "is a name that URLs already have")
        return self

    @model_validator(mode="after")
    def _headers_hold_no_key(self) -> Self:
        """Refuses a header that carries an API key, since a definition is stored in the clear, shown and exported."""
        for place, name, value in self._all_headers:
            is_the_auths = name.lower() == self.auth.name.lower()
            names_the_secret = SECRET in value and not self.auth.uses_tokens
            if names_the_secret and is_the_auths and self.auth.kind != "none":
                raise FaultAt(place, 'is the header that auth sets: give it once, or set auth.kind to "none"')
            if not names_the_secret and (is_the_auths or _KEY_HEADER.fullmatch(name)):
                raise FaultAt(place, "would expose a key: use secret and auth.name instead")
        return self

    @property
    def _all_headers(self) -> builtins.list[tuple[str, str, str]]:
        """Each header's place in the definition, its name and its value."""
        tables = {"": self.headers} | {f"{kind}.": spec.headers for kind, spec in self.calls.items()}
        return [(f"{at}headers.{name}", name, value) for at, table in tables.items() for name, value in table.items()]

    @property
    def headers_with_secret(self) -> dict[str, str]:
        """The headers that have `{secret}`, by their place in the definition."""
        return {place: value for place, _, value in self._all_headers if SECRET in value}

    @property
    def uses_of_secret(self) -> dict[str, str]:
        """The headers and the bodies that have `{secret}`, by their place in the definition."""
        bodies = {f"{kind}.body": spec.body for kind, spec in self.calls.items() if spec.body and SECRET in spec.body}
        return self.headers_with_secret | bodies

    @property
    def takes_secret(self) -> bool:
        return self.auth.kind != "none" or bool(self.uses_of_secret)

    def new_uses_of_secret(self, before: "Definition") -> builtins.list[str]:
        """The places where `{secret}` is new, or has other text around it, which could have the provider echo it."""
        if self.auth.uses_tokens:
            return []
        return [place for place, text in self.uses_of_secret.items() if before.uses_of_secret.get(place) != text]

    @model_validator(mode="after")
    def _partial_goes_with_the_result(self) -> Self:
        if self.fetch and self.read.partial:
            raise FaultAt("read.partial", "goes with the result, so write it as fetch.partial, over `kept` if need be")
        return self

    @cached_property
    def calls(self) -> dict[CallKind, CallSpec]:
        return {kind: spec for kind in CallKind if (spec := getattr(self, kind))}

    @cached_property
    def origins(self) -> frozenset[str]:
        """Where calls about tasks may go."""
        return frozenset({addresses.origin_of(addresses.parse_url(self.base_url)), *self.other_origins})

    @property
    def origins_of_secret(self) -> frozenset[str]:
        """All that the secret, or a token got with it, is sent to."""
        token_url = self.auth.token_url
        return self.origins | ({addresses.origin_of(addresses.parse_url(token_url))} if token_url else set())

    def inherits_secret_of(self, before: "Definition") -> bool:
        """Whether the secret stored for `before` may be used with this definition without being entered again.

        It must reach no new origin, header or body. One that only bought tokens must not start going to the API itself,
        nor the other way round.
        """
        same_use = self.auth.kind == before.auth.kind or not (self.auth.uses_tokens or before.auth.uses_tokens)
        goes_further = self.origins_of_secret - before.origins_of_secret or self.new_uses_of_secret(before)
        return same_use and not goes_further

    @property
    def finds_lost_submits(self) -> bool:
        return bool(self.submit and (self.submit.chosen_id or (self.list and self.list.key)))

    @property
    def gateway_submits(self) -> builtins.list[str]:
        """The templates by which the gateway knows a submit."""
        if self.gateway.submits or self.submit is None or self.submit.url is None:
            return self.gateway.submits
        return [self.submit.url] if self.submit.names_in_address <= {"workload"} else []

    @property
    def result_path(self) -> str | None:
        """The expression that gives a task's result: the fetch's if there is one, and else the read's."""
        return (self.fetch or self.read).result

    @property
    def workload_is_in_a_url(self) -> bool:
        names = {"workload", *(name for name, value in self.url_values.items() if "workload" in names_used(value))}
        return any(names & spec.names_in_address for spec in self.calls.values())

    def check_typed_id(self, provider_task_id: str) -> None:
        """Refuses an id, given by a person or a caller, that matches none of `watchable_ids`."""
        patterns = [folded(pattern) for pattern in self.watchable_ids]
        path = unquote(re.split(r"[?#]", provider_task_id)[0])
        if patterns and (addresses.climbs(path) or not matches_any(patterns, folded(path))):
            raise Invalid({"provider_task_id": f"must look like {' or '.join(self.watchable_ids)} at this provider"})

    def profile_for(self, workload: str) -> str | None:
        """The name of a workload's polling profile: by its exact name, else the first pattern, else the default."""
        profiles = {folded(pattern): name for pattern, name in self.workload_profiles.items()}
        workload = self.workload_key(workload)
        matching = (name for pattern, name in profiles.items() if workload and matches_any([pattern], workload))
        return profiles.get(workload) or next(matching, self.profile)

    def workload_key(self, workload: str) -> str:
        """The form in which a task's workload is compared."""
        return folded(workload or self.default_workload or "")

    def caps_on(self, workload: str) -> builtins.list[str]:
        """The keys of `workload_max_running` that cover it. All the workloads under one key share its places."""
        key = self.workload_key(workload)
        return [pattern for pattern in self.workload_max_running if matches_any([folded(pattern)], key)]

    def as_written(self) -> dict[str, Any]:
        """The shortest table that parses to this definition."""
        return self.model_dump(mode="json", exclude_defaults=True)
