"""Adding a provider from a preset, or from a file."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect

from tasks_app.common.errors import Invalid, Problem, Refused
from tasks_app.common.stamps import ChangedMeanwhile
from tasks_app.common.text import storable
from tasks_app.config.configfile import add_from_preset, import_config, import_stamp
from tasks_app.models import Provider
from tasks_app.providers import tomlfile
from tasks_app.providers.presets import ADDRESS, Preset, all_presets, preset_named
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import add_to_form
from tasks_app.web.providers.fields import code_field, key_field, name_field
from tasks_app.web.stamps import stamp_in


@requires(Role.ADMIN)
def choose(request: HttpRequest, actor: Actor) -> HttpResponse:
    return render(request, "providers/choose.html", {"presets": all_presets().values()})


class PresetForm(forms.Form):
    name = name_field()

    def __init__(self, preset: Preset, data: QueryDict | None) -> None:
        taken = set(Provider.objects.values_list("name", flat=True))
        names = (preset.name, *(f"{preset.name}-{number}" for number in range(2, len(taken) + 2)))
        super().__init__(data, initial={"name": next(name for name in names if name not in taken)})
        for key, blank in preset.fill.items():
            self.fields[key] = code_field(blank.label, blank.help, blank.example, required=True, initial=blank.default)
        if preset.key:
            self.fields["secret"] = key_field("Key", preset.key)
        usual = preset.tables(preset.example_values)["providers"][preset.name]
        self.takes_key_file = usual.get("auth", {}).get("kind") == "google"
        if ADDRESS not in preset.fill:
            help_text = "Leave it empty, unless you go through a proxy or use a test server. It replaces the path too."
            self.fields["base_url"] = code_field("Another address", help_text, usual["base_url"])


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def from_preset(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    preset = preset_named(name)
    form = PresetForm(preset, request.POST or None)
    if form.is_valid():
        data = form.cleaned_data
        keys = {key: data[key] for key in ("secret", "base_url") if data.get(key)}
        try:
            saved = add_from_preset(actor, preset, data["name"], {key: data[key] for key in preset.fill}, **keys)
        except Refused as refusal:
            form.add_error("name", refusal.message)
        except Problem as problem:
            add_to_form(form, problem)
        else:
            messages.success(request, f"Added {saved.name}.")
            for warning in saved.warnings:
                messages.warning(request, warning)
            return HttpResponseClientRedirect(reverse("provider", args=[saved.name]))
    context = {"preset": preset, "form": form}
    return render(request, "providers/preset.html", context, status=422 if form.is_bound else 200)


class ImportForm(forms.Form):
    file = forms.FileField(label="A TOML file", required=False, widget=forms.FileInput({"accept": ".toml,.txt"}))
    text = code_field("Or paste it", "", '[providers.acme]\nbase_url = "https://api.example.com"\n…', rows=14)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def import_file(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Tries or stores a TOML file. The answer to a POST leaves out the form, since the file may hold a key."""
    if request.method != "POST":
        return render(request, "providers/import.html", {"form": ImportForm()})
    upload, text = request.FILES.get("file"), request.POST.get("text", "")
    dry_run, is_stale = "store" not in request.POST, False
    try:
        if bool(upload) == bool(text.strip()):
            raise Invalid({"": "Choose a file or paste its text, one of the two."})
        text = tomlfile.decode(upload.read(tomlfile.MAX_FILE_BYTES + 1)) if upload else text
        try:
            shown = None if dry_run else stamp_in(request)
            results = import_config(actor, text, "Imported.", dry_run=dry_run, shown=shown)
        except ChangedMeanwhile:
            dry_run = is_stale = True
            results = import_config(actor, text, dry_run=True)
    except Invalid as error:
        source = f"{upload.name}: " if upload else ""
        faults = [
            storable(f"{source}{key}: {fault}" if key else f"{source}{fault}") for key, fault in error.faults.items()
        ]
        return render(request, "providers/import_outcome.html", {"faults": faults}, status=422)
    context = {
        "changed": [(section, saved) for section, saved in results if saved.changed or saved.warnings],
        "unchanged": [f"{section}.{saved.name}" for section, saved in results if not (saved.changed or saved.warnings)],
        "dry_run": dry_run,
        "is_stale": is_stale,
        "changes": any(saved.changed for _, saved in results),
        "shown": import_stamp(text, results),
    }
    return render(request, "providers/import_outcome.html", context, status=409 if is_stale else 200)
