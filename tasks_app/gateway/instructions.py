"""What to paste into a program, so that it calls a provider through the gateway."""

import json
import shlex
from dataclasses import dataclass
from urllib.parse import urlsplit

from tasks_app.models import Provider, Task
from tasks_app.providers.account import account_of
from tasks_app.providers.cautions import NO_WORKLOADS
from tasks_app.providers.definition import Definition
from tasks_app.providers.expressions import value_or_none
from tasks_app.providers.presets import Preset
from tasks_app.providers.requests import CannotBuild, url_of
from tasks_app.providers.specs import SubmitSpec
from tasks_app.rules.statuses import CallKind

_EXAMPLE_INPUT = json.dumps({"prompt": "A red kite over a harbour at dawn"})
_WRAPS_THE_INPUT = (
    "submit.body builds the vendor's request around what you send. So send a task's input, and not what an SDK writes."
)
_NO_SDK_WAS_TRIED = (
    "Only the definition's own calls are passed on. If your SDK sends its key to a link on another host, name that link"
    " in gateway.links first."
)


class NoInstructions(Exception):
    """Says why no call through the gateway would make a task."""


@dataclass(frozen=True)
class Instructions:
    base_url: str  # what stands for the definition's own
    package: str  # the SDK that the lines are for. With none, they are a shell command that submits a job
    lines: str
    limits: list[str]


def instructions_for(provider: Provider, preset: Preset | None, site: str) -> Instructions:
    account = account_of(provider)
    definition, gateway = account.definition, f"{site}/gateway/{provider.name}"
    if provider.archived_at:
        raise NoInstructions("It is archived, and takes no new tasks.")
    if (submit := definition.submit) is None:
        raise NoInstructions("Its definition has no submit, so it only watches jobs that were started elsewhere.")
    if not definition.gateway_submits:
        raise NoInstructions("Its submit's URL is worked out for each task. List its forms in gateway.submits.")
    base_url = gateway + urlsplit(definition.base_url).path.rstrip("/")
    if preset and preset.sdk:
        return Instructions(base_url, preset.sdk.package, preset.sdk.lines_for(base_url), preset.sdk.limits)
    scope = account.scope(Task(workload=_example_workload(definition, preset)))
    try:
        url = url_of(definition, CallKind.SUBMIT, scope)
    except CannotBuild as error:
        raise NoInstructions(f"Its submit's URL cannot be built from a call alone: {error}.") from None
    command = _curl(submit, gateway + url.raw_path.decode(), preset.example_input if preset else _EXAMPLE_INPUT)
    limits = [_NO_SDK_WAS_TRIED]
    if definition.workload_is_in_a_url and not definition.workloads:
        limits.insert(0, NO_WORKLOADS)
    if _wraps_the_input(submit, scope):
        limits.insert(0, _WRAPS_THE_INPUT)
    return Instructions(base_url, "", command, limits)


def _example_workload(definition: Definition, preset: Preset | None) -> str:
    named = definition.default_workload or (preset and preset.example_workload)
    return named or next(iter(definition.workloads), "*").replace("*", "WORKLOAD")


def _curl(submit: SubmitSpec, url: str, body: str) -> str:
    method = "" if submit.method == "POST" else f"-X {submit.method} "
    return (
        f'curl {method}{shlex.quote(url)} \\\n  -H "Authorization: Bearer $LONGWATCH_TOKEN" \\\n'
        f"  -H 'Content-Type: application/json' \\\n  -d {shlex.quote(body)}"
    )


def _wraps_the_input(submit: SubmitSpec, scope: dict[str, object]) -> bool:
    task_input = {"any_field": 1}
    sent = value_or_none(submit.body, scope | {"input": task_input})
    return not (isinstance(sent, dict) and task_input.items() <= sent.items())
