"""Adding the demo's providers and profiles, pausing them while there is no sandbox, and removing all of it."""

import contextlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from tasks_app.background import jobs
from tasks_app.common import addresses
from tasks_app.common.encryption import CannotDecrypt
from tasks_app.common.errors import Refused
from tasks_app.config.saving import save_profile, save_provider
from tasks_app.models import AuditEntry, PollingProfile, Provider, Task
from tasks_app.providers.account import account_of, definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.sandbox.stories import SERVICES, Job, Story
from tasks_app.storage import blobs
from tasks_app.tasks import controls
from tasks_app.tasks.transaction import open_transaction
from tasks_app.upkeep import deleting

DEMO = Actor("the demo", Role.ADMIN)  # no person's name has a space

MANAGER = "demo"  # the `managed_by` of its providers and profiles, which pages show as a badge
# Muted, since nobody should be paged for pretend work, and its log lines would scroll the admin's password away.
PROVIDER_COLUMNS = {"managed_by": MANAGER, "muted": True, "sandboxed": True}

_SAMPLE_ID = "job_5f2c9a41d07e83b6"
_FAST_POLLING = {
    "max_delay": 5,
    "read_timeout": 5,
    "not_found_grace": 10,
    "follow_up_interval": 60,
    "follow_up_for": 3600,
}
_LIST = {"url": "/v1/jobs?page={page}", "items": "body.jobs", "id": "body.id", "created": "body.created_at"}
_LISTS = {"speech": _LIST | {"key": "body.note"}, "video": _LIST | {"input": "body.input"}}
# Made up, as the providers are. One model of speech has no price, to show what an unknown cost looks like.
_COSTS: dict[str, dict[str, Any]] = {
    "images": {"prices": {"lumen-2-turbo": 0.02, "lumen-*": 0.06}},
    "video": {
        "prices": {"*": 0.4},
        "charged": "body.credits",
        "charged_in": "credits",
        "charged_unit": 0.01,
        "budget": "500/day",
    },
    "speech": {"prices": {"scribe-large": 0.03}},
    "music": {"prices": {"*": 0.08}, "budget": "2500/month"},
}
_PROFILES = {
    "demo-images": _FAST_POLLING,
    # Too short on purpose: about a third of the videos take longer, which the checklist should find.
    "demo-video": _FAST_POLLING | {"max_delay": 3, "deadline": 19, "follow_up_interval": 5, "follow_up_for": 600},
    "demo-speech": _FAST_POLLING | {"max_delay": 10},
    "demo-music": _FAST_POLLING | {"max_delay": 3},
}


def sandbox_secret() -> str:
    return "sk-demo-" + salted_hmac("longwatch.sandbox", "key", algorithm="sha256").hexdigest()[:32]


def journal() -> Path:
    return Path(settings.DATA_DIR) / "sandbox.jsonl"


def demo_providers() -> QuerySet[Provider]:
    return Provider.objects.filter(managed_by=MANAGER).order_by("pk")


def last_port() -> int:
    """Returns the port that the sandbox had before, or 0. Taking it again spares its providers a change."""
    provider = demo_providers().first()
    return (urlsplit(definition_of(provider).base_url).port or 0) if provider else 0


@transaction.atomic
def install(url: str) -> None:
    """Adds the demo's providers and profiles that are missing, and points the others at the sandbox.

    Nothing else is changed in those that exist, since it may be a person's work.
    """
    for name, values in _PROFILES.items():
        if not PollingProfile.objects.filter(name=name).exists():
            save_profile(DEMO, name, values, note="Added by the demo.")
            PollingProfile.objects.filter(name=name).update(managed_by=MANAGER)
    for service in SERVICES:
        name, base_url = f"demo-{service}", f"{url}/{service}"
        provider = Provider.objects.filter(name=name).first()
        if provider is None:
            save_provider(DEMO, name, _definition(service, base_url), note="Added by the demo.")
            Provider.objects.filter(name=name).update(**PROVIDER_COLUMNS)
        elif provider.managed_by != MANAGER:
            raise Refused("name_taken", f"The demo needs the name {name}, but one of your own providers has it.")
        else:
            _resume(provider, base_url)


def _definition(service: str, base_url: str) -> dict[str, Any]:
    keyed = {"idempotency_header": "Idempotency-Key"} if SERVICES[service].honours_keys else {}
    listing = _LISTS.get(service)
    if listing and "key" in listing:  # a lost submit is looked for, rather than sent again
        keyed = {"body": "merge(input, {note: key})"}
    return {
        "base_url": base_url,
        "secret": sandbox_secret(),
        "profile": f"demo-{service}",
        "max_running": SERVICES[service].most_running,
        "submit": {"url": "/v1/jobs", "id": "body.id", **keyed},
        "read": {
            "url": "/v1/jobs/{id}",
            "status": "body.status",
            "progress": "body.progress",
            "result": "body.output",
            "error": "body.error",
            "error_code": "body.error.code",
        },
        **({"list": listing} if listing else {}),
        "cancel": {"url": "/v1/jobs/{id}/cancel"},
        "statuses": {state.value: [word] for state, word in SERVICES[service].words.items()},
        "errors": {"transient": ["GPU_PREEMPTED", "MODEL_UNAVAILABLE"], "permanent": ["PROMPT_REJECTED"]},
        "files": _files_at(base_url),
        "cost": {"by": "input.model", **_COSTS[service]},
        "gateway": {"open_links": "strings(body.output)"},
        "samples": _samples(service),
    }


def _files_at(base_url: str) -> dict[str, Any]:
    """The sandbox's links are signed, so they need no key, but its address is a private one."""
    return {"origins": [addresses.origin_of(addresses.parse_url(base_url))]}


def _samples(service: str) -> dict[str, dict[str, Any]]:
    """Returns a sample for each branch: what the sandbox itself answers at that moment of a job's life."""

    def read(story: Story, age: float, cancelled: float | None = None) -> dict[str, Any]:
        job = Job(_SAMPLE_ID, service, story, created=0, request_digest="", cancelled=cancelled)
        return {"body": json.dumps(job.reply(age, "https://files.example.com"))}

    replies = {
        "accepted": {"call": "submit", "code": 201, "body": json.dumps({"id": _SAMPLE_ID})},
        "queued": read(Story.LONG_QUEUE, 10),
        "running": read(Story.LONG_RUN, 100),
        "succeeded": read(Story.SUCCESS, 1000),
        "failed": read(Story.TRANSIENT, 1000),
        "cancelled": read(Story.LONG_RUN, 100, cancelled=10),
        "unknown": read(Story.UNKNOWN_WORD, 1000),
    }
    if service in _LISTS:
        running = json.loads(replies["running"]["body"])
        replies["listed"] = {"call": "list", "items": {_SAMPLE_ID: "running"}, "body": json.dumps({"jobs": [running]})}
    return {branch: {"expect": branch, **reply} for branch, reply in replies.items()}


def _resume(provider: Provider, base_url: str) -> None:
    """Moves a provider to the sandbox's address, and ends the pauses that the demo itself began."""
    secret = sandbox_secret()
    with contextlib.suppress(CannotDecrypt):
        secret = account_of(provider).secret or secret  # given again, since a new origin would drop it
    written = definition_of(provider).as_written()
    moved = written | {"base_url": base_url, "secret": secret, "files": written.get("files", {}) | _files_at(base_url)}
    save_provider(DEMO, provider.name, moved, note="The sandbox has a new port.")
    ours = [calls for calls in ("submits", "reads") if _last_paused_by(provider, calls) == DEMO.name]
    controls.set_paused(DEMO, provider, **dict.fromkeys(ours, False), shown=None)


def _last_paused_by(provider: Provider, calls: str) -> str | None:
    pauses = AuditEntry.objects.filter(subject=provider.name, action=f"provider.{calls}_paused")
    return pauses.order_by("-pk").values_list("actor", flat=True).first()


def pause() -> None:
    """Pauses the demo's providers, so that having no sandbox does not look like an outage."""
    for provider in demo_providers():
        controls.set_paused(DEMO, provider, submits=True, reads=True)


def remove(actor: Actor) -> int:
    """Deletes the demo's data, and returns how many tasks it had. The stream stops when its providers are gone."""
    actor.require(Role.ADMIN)
    with open_transaction(list(demo_providers().values_list("pk", flat=True))) as tx:
        if not tx.states:
            return 0
        removed = deleting.delete_with_files(Task.objects.filter(provider_id__in=tx.states))
        Provider.objects.filter(pk__in=tx.states).delete()
        _remove_profiles()
        jobs.enqueue(blobs.sweep)
        AuditEntry.objects.filter(actor=DEMO.name).delete()
        AuditEntry.record(actor, "demo.removed", "demo", f"{removed} tasks.")
    journal().unlink(missing_ok=True)
    return removed


def _remove_profiles() -> None:
    """Deletes the demo's profiles. One that real work has come to use is kept, as an ordinary profile."""
    definitions = [definition_of(provider) for provider in Provider.objects.all()]
    named = {name for each in definitions for name in (each.profile, *each.workload_profiles.values())}
    profiles = PollingProfile.objects.filter(managed_by=MANAGER)
    used = Task.objects.filter(profile_version__profile__in=profiles).values("profile_version__profile_id")
    profiles.exclude(name__in=named - {None}).exclude(pk__in=used).delete()
    profiles.update(managed_by="")
