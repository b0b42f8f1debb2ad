"""The editor. Its fields are rendered once, so nothing typed is lost, and no key is echoed."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.common.changes import changes
from tasks_app.common.errors import Invalid, Refused
from tasks_app.common.limits import MAX_LABEL_LENGTH
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import plain_name, typed
from tasks_app.config import probing, samples, saving
from tasks_app.config.merging import merge
from tasks_app.models import Provider
from tasks_app.providers import names
from tasks_app.providers.account import definition_of, parsed_definition
from tasks_app.providers.tables import ProviderTable, tidy_secret
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.providers import pasted
from tasks_app.web.providers.draft import DraftForm, editable, spread
from tasks_app.web.providers.editing import NEW_SAMPLES, Editing
from tasks_app.web.providers.page import frame


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, actor: Actor, name: str = "") -> HttpResponse:
    """Opens the editor, or answers one of its steps: save, probe, keep or drop a sample, or just check the form."""
    provider = names.provider_named(name) if name else None
    if request.method != "POST":
        return _open(request, actor, provider)
    editing = Editing(provider, request.POST)
    step, _, argument = request.POST.get("step", "save").partition(":")
    context: dict[str, Any] = {"provider": provider, "step": step}
    if step == "save":
        with editing.noting_faults():
            try:
                if saved := _save(actor, editing):
                    return _leave(request, saved, editing)
            except ChangedMeanwhile:
                editing, merged = _merge(request, names.provider_named(name), editing)
                context |= merged
            except Refused as refusal:
                context["refusal"] = refusal
    elif step == "probe":
        with editing.noting_faults():
            context["new_values"] = {"read_reply": _probe(actor, editing)}
    elif step == "keep":
        editing.keep(argument)
    elif step == "drop":
        editing.new_samples.pop(argument, None)
    editing.annotate()
    context |= {
        "editing": editing,
        "notes": _notes_to_show(editing, step),
        "new_samples": NEW_SAMPLES.dump_json(editing.new_samples).decode(),
    }
    return render(request, "providers/editor_update.html", context, status=422 if step == "save" else 200)


def _open(request: HttpRequest, actor: Actor, provider: Provider | None) -> HttpResponse:
    """Renders the editor. `?version=N` starts from an old version."""
    definition = definition_of(provider) if provider else None
    context = frame(actor, provider) if provider else {}
    number = request.GET.get("version", "")
    if provider and number.isdecimal():
        version = context["starts_from"] = saving.version_of(provider, int(number[:9]))
        definition = parsed_definition(version.document)
    form = DraftForm(is_new=provider is None, start=definition)
    if provider and provider.encrypted_secret:
        form.fields["secret"].help_text = "Leave it empty to keep the stored key."
    return render(request, "providers/editor.html", context | {"form": form, "tab": "edit"})


def _save(actor: Actor, editing: Editing) -> saving.Saved | None:
    """Stores the draft. Returns None if the definition has faults, which are then in the notes."""
    form, provider, definition = editing.form, editing.provider, editing.definition
    name = provider.name if provider else plain_name(form.text("name"))
    if not provider and Provider.objects.filter(name=name).exists():
        raise Invalid({"name": "is already in use"})
    if definition is None:
        return None
    table = ProviderTable(definition, tidy_secret(form.text("secret") or None, definition), editing.samples_to_save())
    if editing.is_stale:  # before the samples and the risks, which are to be judged with both people's changes
        raise ChangedMeanwhile("Someone else has saved a newer version.")
    if broken := [trial.name for trial in editing.broken]:
        raise Refused("breaks_samples", f"This definition breaks {len(broken)} of the samples: {', '.join(broken)}.")
    if not editing.is_confirmed:
        raise Refused("not_confirmed", "Read the warning, and confirm it.")
    return saving.save_table(actor, name, table, note=form.text("note"), based_on=editing.based_on)


def _merge(request: HttpRequest, provider: Provider, editing: Editing) -> tuple[Editing, dict[str, Any]]:
    """Answers a save that someone else's came before.

    Nothing is stored: the form gets both people's changes, to look over. Returns that form, and what to tell the page.
    """
    opened, current = editable(editing.opened), editable(definition_of(provider))
    both = merge(opened, editable(editing.definition), current)
    values = spread(both.values) | {"based_on": str(provider.version)}
    data = request.POST.copy()
    for name, value in values.items():
        data[name] = value
    conflict = {
        "version": saving.version_of(provider, provider.version),
        "changes": changes(opened, current),
        "contested": both.contested,
    }
    new_values = {name: value for name, value in values.items() if value != editing.form.text(name)}
    return Editing(provider, data), {"conflict": conflict, "new_values": new_values}


def _leave(request: HttpRequest, saved: saving.Saved, editing: Editing) -> HttpResponse:
    if saved.created:
        said = f"Added {saved.name}."
    elif saved.changed:
        said = f"Saved as version {saved.version}." if saved.new_version else "Saved."
    else:
        said = "Nothing changed."
    messages.success(request, f"{said} {saved.recovery.summary}".strip())
    for warning in saved.warnings:
        if warning not in editing.risks:  # which have been confirmed
            messages.warning(request, warning)
    return HttpResponseClientRedirect(reverse("provider", args=[saved.name]))


def _probe(actor: Actor, editing: Editing) -> str:
    """Reads the typed id with the draft, and returns the reply as text for the form."""
    form, provider = editing.form, editing.provider
    definition = form.part("base_url", "read.url")
    account = probing.draft_account(provider, definition, form.text("secret"))
    name = provider.name if provider else typed("name", form.text("name"), MAX_LABEL_LENGTH)
    try:
        result = probing.probe(actor, name, account, form.text("provider_task_id"), form.text("workload"))[0].result
        if result.parsed.reply is None:
            raise Refused("no_reply", result.parsed.problem)
        specimen = samples.specimen_of("read", result.parsed.reply, result.call.scope)
    except Refused as refusal:
        raise Invalid({"provider_task_id": f"was not read: {refusal.message}"}) from None
    return pasted.written(specimen.reduced(definition))


def _notes_to_show(editing: Editing, step: str) -> list[dict[str, Any]]:
    """The notes to send back.

    While someone types, an empty field gets no fault, and keeps what a save or a probe said of it.
    """
    _ = editing.definition, editing.verdicts  # each notes the faults that it meets
    shown = []
    for name, field in editing.form.fields.items():
        notes = editing.notes[name]
        if step != "save" and not editing.form.text(name):
            asked_for = step == "probe" and name in ("base_url", "read_url", "provider_task_id", "secret")
            if name in ("secret", "provider_task_id") and not asked_for:
                continue
            if notes.faults and not asked_for and not notes.suggestions:
                continue
            notes.faults = notes.faults if asked_for else []
        shown.append(
            {
                "name": name,
                "label": field.label,
                "value": "" if name == "secret" else editing.form.text(name),
                "notes": notes,
            }
        )
    return shown
