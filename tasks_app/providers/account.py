"""A stored provider, ready to be called from any thread."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from django.conf import settings

from tasks_app.common.encryption import decrypt
from tasks_app.models import Provider, Task
from tasks_app.providers.definition import Definition

parsed_definition = lru_cache(maxsize=512)(Definition.model_validate_json)


@dataclass(frozen=True)
class Account:
    provider_id: int
    version: int
    definition: Definition
    encrypted_secret: str = field(default="", repr=False)
    hook_url: str | None = None  # null unless a provider could reach it
    sandboxed: bool = False
    secret_stamp: str = ""

    @cached_property
    def secret(self) -> str:
        return decrypt(self.encrypted_secret)

    @cached_property
    def digest(self) -> str:
        """Changes with anything that could make this another account, or give one definition's submit other bytes."""
        auth = self.definition.auth.model_dump(exclude_none=True, exclude={"optional"})
        parts = [self.definition.base_url, auth, self.secret_stamp, self.hook_url]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    @property
    def is_cut_off(self) -> bool:
        """Whether it is sandboxed, and has any address but that of the sandbox which this process's supervisor runs.

        The sandbox's port from an earlier run may be anyone's by now.
        """
        return self.sandboxed and self.definition.origins != {settings.SANDBOX_URL}

    def scope(self, task: Task) -> dict[str, Any]:
        """What expressions and URL templates know of a task."""
        return {
            "key": task.key or None,
            "id": task.provider_task_id or task.retries_id or None,
            "workload": task.workload or self.definition.default_workload,
            "kept": task.kept,
            "hook_url": self.hook_url,
        }


def definition_of(provider: Provider) -> Definition:
    return parsed_definition(provider.document)


def account_of(provider: Provider) -> Account:
    reachable = hook_url(provider) if settings.PUBLIC_URL else None
    return Account(
        provider.pk,
        provider.version,
        definition_of(provider),
        provider.encrypted_secret,
        reachable,
        provider.sandboxed,
        provider.secret_stamp,
    )


def hook_url(provider: Provider) -> str:
    return f"{settings.SITE_URL}/hooks/{provider.hook_token}"
