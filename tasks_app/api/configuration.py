"""The API's calls that store profiles and providers, and that pause a provider."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

import ninja
from ninja import Body, Router
from pydantic import Field, SkipValidation

from tasks_app.api.base import ERRORS, ApiRequest, Strict, TokenAuth
from tasks_app.config import saving
from tasks_app.config.samples import samples_of
from tasks_app.providers import names
from tasks_app.providers.account import definition_of, hook_url
from tasks_app.providers.definition import Definition
from tasks_app.providers.presets.origins import WrittenOrigin, written_form
from tasks_app.providers.samples import Sample
from tasks_app.rules.profile import Profile
from tasks_app.rules.roles import Role
from tasks_app.tasks import controls

router = Router(tags=["configuration"], auth=TokenAuth(Role.ADMIN))

_STORED = {200: dict[str, Any], **ERRORS}
_READ_ONLY = {"name", "version", "hook_url", "has_secret", "warnings", "recovery"}


class ProviderBody(Definition):
    secret: str | None = Field(None, description="Write-only. Left out, the stored one stays.")
    samples: dict[str, Sample | Literal[False]] = Field(
        {}, description="Replies that every later definition must pass. Stored ones stay; false removes one."
    )
    preset: WrittenOrigin | Literal[False] | None = Field(
        None, description="The preset that it follows, as a GET gives it. False stops following one."
    )


# The engine validates these bodies, exactly as it does a file's tables. Their types are for the OpenAPI document.
@router.put("/profiles/{name}", response={201: dict[str, Any], **_STORED}, summary="Store a polling profile")
def put_profile(request: ApiRequest, name: str, body: Annotated[SkipValidation[Profile], Body(...)]) -> ninja.Status:
    saved = saving.save_profile(request.auth, name, _settings_in(body))
    return ninja.Status(201 if saved.created else 200, get_profile(request, saved.name))


@router.get("/profiles/{name}", response=_STORED, summary="Get a polling profile")
def get_profile(request: ApiRequest, name: str) -> dict[str, Any]:
    version = names.profile_named(name).current()
    return {"name": version.profile.name, "version": version.number, **version.values.model_dump()}


@router.put("/providers/{name}", response={201: dict[str, Any], **_STORED}, summary="Store a provider")
def put_provider(
    request: ApiRequest, name: str, body: Annotated[SkipValidation[ProviderBody], Body(...)]
) -> ninja.Status:
    saved = saving.save_provider(request.auth, name, _settings_in(body))
    warnings = {"warnings": saved.warnings} if saved.warnings else {}
    recovery = {"recovery": asdict(saved.recovery)} if saved.recovery.looked_at else {}
    return ninja.Status(201 if saved.created else 200, get_provider(request, saved.name) | warnings | recovery)


@router.get("/providers/{name}", response=_STORED, summary="Get a provider")
def get_provider(request: ApiRequest, name: str) -> dict[str, Any]:
    provider = names.provider_named(name)
    return {
        "name": provider.name,
        "version": provider.version,
        "hook_url": hook_url(provider),
        "has_secret": bool(provider.encrypted_secret),
        **definition_of(provider).model_dump(mode="json", exclude_none=True),
        "samples": {name: sample.as_written() for name, sample in samples_of(provider).items()},
        **written_form(saving.origin_of(provider)),
    }


def _settings_in(body: Any) -> dict[str, Any]:
    """Drops the read-only keys, so that what a GET gave can be edited and sent back whole."""
    return {key: value for key, value in body.items() if key not in _READ_ONLY}


class Pause(Strict):
    submits: bool | None = Field(None, description="True pauses, false resumes, and left out stays as it is.")
    reads: bool | None = None


@router.post(
    "/providers/{name}/pause",
    response={200: Pause, **ERRORS},
    summary="Pause or resume a provider's calls",
    auth=TokenAuth(Role.OPERATOR),
)
def pause_provider(request: ApiRequest, name: str, body: Pause) -> Pause:
    provider = names.provider_named(name)
    controls.set_paused(request.auth, provider, submits=body.submits, reads=body.reads)
    return Pause(submits=provider.state.submits_paused, reads=provider.state.reads_paused)
