"""The list of providers, and their export."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header

from tasks_app.config.configfile import export_config
from tasks_app.config.preset_updates import has_update
from tasks_app.config.samples import samples_of
from tasks_app.models import Provider, clock
from tasks_app.providers import matrix
from tasks_app.providers.account import definition_of
from tasks_app.providers.names import provider_named
from tasks_app.providers.presets import all_presets
from tasks_app.rules.roles import Actor, Role
from tasks_app.web.guard import requires
from tasks_app.web.overview.health import providers_health
from tasks_app.web.providers.inbox import inbox


@requires(Role.OPERATOR)
def providers(request: HttpRequest, actor: Actor) -> HttpResponse:
    healths = {health.provider.pk: health for health in providers_health(clock.now())}
    rows = []
    by_name = Provider.objects.prefetch_related("samples").order_by("name")
    for provider in sorted(by_name, key=lambda provider: provider.archived_at is not None):
        definition = definition_of(provider)
        branches = [row for row in matrix.rows(definition, samples_of(provider)) if row.possible]
        rows.append(
            {
                "provider": provider,
                "definition": definition,
                "health": healths.get(provider.pk),
                "has_update": has_update(provider),
                "branches": len(branches),
                "tried": sum(bool(branch.trials) for branch in branches),
            }
        )
    context = {
        "rows": rows,
        "inbox": inbox(request.path),
        "is_admin": actor.at_least(Role.ADMIN),
        "presets": all_presets().values(),
    }
    return render(request, "providers/list.html", context)


@requires(Role.ADMIN)
def export(request: HttpRequest, actor: Actor, name: str = "") -> HttpResponse:
    only = provider_named(name) if name else None
    headers = {"Content-Disposition": content_disposition_header(True, f"{only or 'longwatch'}.toml")}
    return HttpResponse(export_config(only), content_type="application/toml", headers=headers)
