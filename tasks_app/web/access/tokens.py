"""The pages for tokens. A secret is in the answer to the POST that made it, and nowhere else: not even in a session."""

from django.conf import settings
from django.contrib import messages
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from tasks_app.accounts import tokens
from tasks_app.health import budget_use
from tasks_app.models import Provider, Token, clock
from tasks_app.providers.account import definition_of
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.access.forms import NewTokenForm, ReplaceSecretForm, TokenLimitsForm
from tasks_app.web.guard import requires
from tasks_app.web.problems import refusal_as_message, shown_on, shown_with_what_is_saved, stamp_to_show, status_of
from tasks_app.web.stamps import stamp_in


@requires(Role.ADMIN)
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = NewTokenForm(request.POST or None)
    if form.is_valid():
        with shown_on(form):
            typed = form.cleaned_data
            limits = {name: typed[name] for name in ("providers", "budget")}
            token, secret = tokens.create_token(actor, typed["name"], typed["role"], typed["days"] or 0, **limits)
            _warn_of_missing_prices(request, token)
            return _show_once(request, token, secret)
    every = Token.objects.order_by(F("revoked_at").desc(nulls_first=True), "folded_name")
    context = {
        "form": form,
        "tokens": [(token, budget_use.of_token(token, clock.now())) for token in every],
        "has_limits": any(token.providers or token.budget for token in every),
    }
    return render(request, "access/tokens.html", context, status=422 if form.errors else 200)


@requires(Role.ADMIN)
def detail(request: HttpRequest, actor: Actor, pk: int) -> HttpResponse:
    token, asked = get_object_or_404(Token, pk=pk), request.POST.get("do")
    if asked == "revoke":
        with refusal_as_message(request):
            tokens.revoke(actor, token, stamp_in(request))
            messages.success(request, f"{token.name} is revoked.")
            return redirect("tokens")
        return redirect("token", pk)
    form = ReplaceSecretForm(
        request.POST if asked == "replace" else None, initial={"days": token.lifetime_days or None}
    )
    if form.is_valid():
        with shown_on(form):
            secret = tokens.replace_secret(actor, token, form.cleaned_data["days"] or 0, shown=stamp_in(request))
            return _show_once(request, token, secret)
    saved = {"providers": token.providers, "budget": token.budget}
    limits = TokenLimitsForm(request.POST if asked == "limit" else None, initial=saved)
    if limits.is_valid():
        with shown_with_what_is_saved(limits):
            tokens.change_limits(actor, token, **limits.cleaned_data, shown=stamp_in(request))
            messages.success(request, f"Saved. {tokens.limits_in_words(token)}")
            _warn_of_missing_prices(request, token)
            return redirect("token", pk)
    context = {
        "token": token,
        "form": form,
        "limits": limits,
        "use": budget_use.of_token(token, clock.now()),
        "stamps": {
            "replace": stamp_to_show(form, tokens.stamp(token)),
            "limit": stamp_to_show(limits, tokens.limits_stamp(token)),
            "revoke": tokens.stamp(token),
        },
        "webhooks": token.webhooks.order_by("name"),
    }
    return render(request, "access/token.html", context, status=status_of(form, limits))


def _warn_of_missing_prices(request: HttpRequest, token: Token) -> None:
    if not token.budget:
        return
    providers = Provider.objects.filter(archived_at=None).order_by("name")
    usable = providers.filter(name__in=token.providers) if token.providers else providers
    if lacking := [provider.name for provider in usable if not definition_of(provider).cost.prices]:
        messages.warning(request, f"Its tasks are refused at {', '.join(lacking)} until you enter prices there.")


def _show_once(request: HttpRequest, token: Token, secret: str) -> HttpResponse:
    example = f'curl -H "Authorization: Bearer $LONGWATCH_TOKEN" {settings.SITE_URL}/api/v1/tasks'
    return render(request, "access/secret.html", {"token": token, "secret": secret, "example": example})
