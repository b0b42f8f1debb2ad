from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_http_methods, require_POST

from tasks_app.common.encryption import decrypt
from tasks_app.common.errors import Invalid
from tasks_app.models import Delivery, Token, Webhook
from tasks_app.notify import events
from tasks_app.notify.webhooks import manage, message
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.problems import refusal_as_message, shown_with_what_is_saved, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in

_PAGE = 50
_NEW_SECRET = "new_webhook_secret"  # in the session: the name of the webhook whose secret is to be shown, once


def _clients() -> list[tuple[str, str]]:
    tokens = Token.objects.filter(role=Role.CLIENT).order_by("name")
    own = [(it.name, f"Only those of {it.name}{'' if it.usable else ' (revoked or expired)'}") for it in tokens]
    return [("", "Everyone's"), *own]


class WebhookForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({"placeholder": "billing"}))
    url = forms.CharField(label="Address", widget=forms.TextInput({"class": "mono", "placeholder": "https://"}))
    token = forms.ChoiceField(label="Tasks", required=False, choices=_clients)
    types = forms.MultipleChoiceField(
        label="Events",
        required=False,
        choices=[(name, name) for name in events.TYPES],
        widget=forms.CheckboxSelectMultiple({"class": "choices"}),
        help_text="With none ticked, all are sent.",
    )
    omit_large = forms.BooleanField(
        label="Leave out large results",
        required=False,
        help_text="A result or an error over 64 KiB is replaced by where to fetch it. "
        "Without this, that happens only after the receiver has refused the whole event as too large.",
    )
    paused = forms.BooleanField(required=False, help_text="Events wait, and are sent when it is resumed.")


class LogFilter(forms.Form):
    state = forms.ChoiceField(required=False, choices=Delivery.State.choices)
    before = forms.IntegerField(required=False, min_value=0, max_value=2**62)
    delivery = forms.IntegerField(required=False, min_value=0, max_value=2**62)

    def values(self) -> dict[str, Any]:
        if not self.is_valid():
            raise Invalid({name: " ".join(map(str, faults)) for name, faults in self.errors.items()})
        return self.cleaned_data


def _saved(form: WebhookForm, actor: Actor, *, only_new: bool = False, shown: str | None = None) -> Webhook | None:
    if form.is_valid():
        with shown_with_what_is_saved(form):
            return manage.save(actor, **form.cleaned_data, only_new=only_new, shown=shown)[0]
    return None


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def webhooks(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = WebhookForm(request.POST if request.method == "POST" else None)
    del form.fields["paused"]
    if webhook := _saved(form, actor, only_new=True):
        request.session[_NEW_SECRET] = webhook.name
        return redirect("webhook", webhook.name)
    found = Webhook.objects.select_related("token").order_by("name")
    context = {"form": form, "webhooks": [(it, manage.origin(it), manage.undelivered(it)) for it in found]}
    return render(request, "webhooks/list.html", context, status=422 if form.errors else 200)


@requires(Role.ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def webhook_page(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    webhook, wanted = manage.named(actor, name), LogFilter(request.GET).values()
    stored = {field: getattr(webhook, field) for field in WebhookForm.base_fields}
    form = WebhookForm(
        request.POST if request.method == "POST" else None,
        initial=stored | {"token": webhook.token.name if webhook.token else ""},
    )
    form.fields["name"].disabled = True
    if _saved(form, actor, shown=stamp_in(request)):
        messages.success(request, f"Saved {webhook.name}.")
        return redirect("webhook", webhook.name)
    log = manage.log_of(webhook, wanted["state"]).order_by("-pk")
    deliveries = list((log.filter(pk__lt=wanted["before"]) if wanted["before"] else log)[: _PAGE + 1])
    show_secret = "X-Live" not in request.headers and request.session.get(_NEW_SECRET) == webhook.name
    if show_secret:
        del request.session[_NEW_SECRET]
    undelivered = manage.undelivered(webhook)
    context = {
        "webhook": webhook,
        "origin": manage.origin(webhook),
        "form": form,
        "stamps": {
            "form": stamp_to_show(form, manage.settings_stamp(webhook)),
            "settings": manage.settings_stamp(webhook),
            "secret": manage.secret_stamp(webhook),
        },
        "secret": decrypt(webhook.encrypted_secret) if show_secret else "",
        "old_secret_until": message.old_secret_until(webhook),
        "undelivered": undelivered,
        "can_replay": any(undelivered.values()) and not webhook.suspended and not webhook.stopped_at,
        "deliveries": [(it, [message.Try(**tried) for tried in reversed(it.log)]) for it in deliveries[:_PAGE]],
        "older": deliveries[_PAGE - 1].pk if len(deliveries) > _PAGE else None,
        "wanted": wanted,
    }
    return render(request, "webhooks/page.html", context, status=status_of(form))


@requires(Role.ADMIN)
@require_POST
def send_test(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    tried = manage.send_test(actor, name)
    if tried.error:
        messages.error(request, f"The test was not received: {tried.error}")
    else:
        messages.success(request, f"The test was received, with HTTP {tried.http_status}.")
    return redirect("webhook", name)


@requires(Role.ADMIN)
@require_POST
def replay(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with refusal_as_message(request):
        count = manage.replay(actor, name, LogFilter(request.POST).values()["delivery"])
        queued = f"{count:,} {'delivery is' if count == 1 else 'deliveries are'} queued again."
        messages.success(request, queued if count else "That is being sent at this moment, or has just arrived.")
    return redirect("webhook", name)


@requires(Role.ADMIN)
@require_POST
def resume(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with refusal_as_message(request):
        manage.resume(actor, name, stamp_in(request))
        messages.success(request, f"Resumed {name}.")
    return redirect("webhook", name)


@requires(Role.ADMIN)
@require_POST
def rotate(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with refusal_as_message(request):
        request.session[_NEW_SECRET] = manage.rotate_secret(actor, name, stamp_in(request)).name
    return redirect("webhook", name)


@requires(Role.ADMIN)
@require_POST
def delete(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    with refusal_as_message(request):
        manage.delete(actor, name, stamp_in(request))
        messages.success(request, f"Deleted {name}.")
        return redirect("webhooks")
    return redirect("webhook", name)


urlpatterns = [
    path("webhooks/", webhooks, name="webhooks"),
    path("webhooks/<name>/", webhook_page, name="webhook"),
    path("webhooks/<name>/test/", send_test, name="webhook_test"),
    path("webhooks/<name>/replay/", replay, name="webhook_replay"),
    path("webhooks/<name>/resume/", resume, name="webhook_resume"),
    path("webhooks/<name>/rotate/", rotate, name="webhook_rotate"),
    path("webhooks/<name>/delete/", delete, name="webhook_delete"),
]
