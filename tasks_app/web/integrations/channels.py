from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from tasks_app.models import Channel, Level
from tasks_app.notify.alerts import manage
from tasks_app.notify.alerts.kinds import KINDS
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import refusal_as_message, shown_with_what_is_saved, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in

_GETS = {
    Level.URGENT: "Only what is urgent",
    Level.PERSON: "What is urgent or needs a person",
    Level.NOTICE: "Everything",
}


class ChannelForm(forms.Form):
    name = forms.CharField(help_text="Such as on-call.")
    url = forms.CharField(
        label="Apprise URL",
        help_text="It is stored encrypted, and never shown again.",
        widget=forms.TextInput({"class": "mono", "autocomplete": "off", "spellcheck": "false", "data-secret": True}),
    )
    least_level = forms.TypedChoiceField(
        label="Send it", coerce=lambda level: Level(int(level)), choices=list(_GETS.items()), initial=Level.PERSON
    )


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def channels(request: HttpRequest, actor: Actor, name: str = "") -> HttpResponse:
    """With a name, the form changes that channel."""
    editing = manage.channel_named(actor, name) if name else None
    form = ChannelForm(request.POST if request.method == "POST" else None)
    if editing:
        form.initial = {"name": editing.name, "least_level": editing.least_level}
        form.fields["name"].disabled, form.fields["name"].help_text = True, ""
        form.fields["url"].required, form.fields["url"].help_text = False, "Leave it empty to keep the stored one."
    if form.is_valid():
        with shown_with_what_is_saved(form):
            shown = stamp_in(request) if editing else None
            channel, _ = manage.save_channel(actor, **form.cleaned_data, only_new=not editing, shown=shown)
            messages.success(request, f"Saved {channel.name}. Send it a test to see that it arrives.")
            return redirect("channels")
    stamp = manage.channel_stamp(editing) if editing else ""
    context = {
        "stamps": {"form": stamp_to_show(form, stamp), "delete": stamp},
        "form": form,
        "editing": editing,
        "channels": [(channel, _GETS[Level(channel.least_level)]) for channel in Channel.objects.order_by("name")],
        "levels": [(level.label, [kind.label for kind in KINDS.values() if kind.level == level]) for level in _GETS],
    }
    return render(request, "alerts/channels.html", context, status=status_of(form))


@requires(Role.ADMIN)
@require_POST
def send_test(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if error := manage.try_channel(actor, name):
        messages.error(request, f"The test did not reach {name}. {error}")
    else:
        messages.success(request, f"The test was sent to {name}.")
    return redirect("channels")


@requires(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with refusal_as_message(request):
        manage.delete_channel(actor, name, stamp_in(request))
        messages.success(request, f"Deleted {name}.")
        return redirect("channels")
    return redirect("channel", name)


urlpatterns = [
    path("alerts/channels/", channels, name="channels"),
    path("alerts/channels/<name>/", channels, name="channel"),
    path("alerts/channels/<name>/test/", send_test, name="channel_test"),
    path("alerts/channels/<name>/delete/", delete, name="channel_delete"),
]
