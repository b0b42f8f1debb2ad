"""Whether the gateway serves a provider, and why not."""

from dataclasses import dataclass

from tasks_app.config.saving import origin_of
from tasks_app.models import Provider
from tasks_app.providers.account import definition_of
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import names_used
from tasks_app.providers.presets import Preset, all_presets
from tasks_app.providers.presets.origins import Origin, stored_origin

# Without these, an SDK could take a token to the vendor's host, or a caller could use another's file.
_GUARDS = frozenset({"enabled", "links", "own_files"})


@dataclass(frozen=True)
class Availability:
    why_closed: str = ""
    lacks: tuple[str, ...] = ()  # the keys that its preset's `gateway` table has gained since it was made or updated


def availability_of(provider: Provider) -> Availability:
    definition, origin = definition_of(provider), _last_origin(provider)
    preset = all_presets().get(origin.name) if origin else None
    lacks = _keys_gained(preset, origin.definition, definition) if preset and origin else ()
    if not definition.gateway.enabled or "enabled" in lacks:
        return Availability((preset and preset.no_gateway) or "Its definition has gateway.enabled = false.")
    if _GUARDS.intersection(lacks):
        return Availability("Its definition is older than the preset's gateway table, so it must be updated.", lacks)
    if _is_told_in_headers(definition):
        return Availability("It gives a job's id or status only in headers, which the gateway does not pass on.")
    return Availability("", lacks)


def _last_origin(provider: Provider) -> Origin | None:
    """One that has stopped following its preset still has the same vendor, and so the same SDK."""
    if (origin := origin_of(provider)) is not False:
        return origin
    followed = provider.versions.exclude(origin="false").order_by("-number").values_list("origin", flat=True)
    return stored_origin(followed.first() or "") or None


def _keys_gained(preset: Preset, original: Definition, own: Definition) -> tuple[str, ...]:
    """Leaves out a key that the preset already had, since its absence is then the admin's choice."""
    had = original.gateway.model_dump(exclude_defaults=True) | own.gateway.model_dump(exclude_defaults=True)
    return tuple(key for key in preset.document["provider"].get("gateway", {}) if key not in had)


def _is_told_in_headers(definition: Definition) -> bool:
    expressions = [definition.read.status, *([definition.submit.id] if definition.submit else [])]
    return any("headers" in names and names.isdisjoint({"body", "text"}) for names in map(names_used, expressions))
