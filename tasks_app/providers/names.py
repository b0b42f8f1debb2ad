"""Finding a provider or a profile by its name, however that was typed."""

from typing import Any

from django.db.models import QuerySet

from tasks_app.common.errors import NotFound
from tasks_app.common.text import folded, storable
from tasks_app.db.prepared import Prepared
from tasks_app.models import PollingProfile, Provider


def profile_named(name: str) -> PollingProfile:
    if profile := _named.first(PollingProfile, name=storable(folded(name))):
        return profile
    raise NotFound(f"there is no profile named {name!r}")


def provider_named(name: str) -> Provider:
    if provider := _named.first(Provider, name=storable(folded(name))):
        return provider
    raise NotFound(f"there is no provider named {name!r}")


@Prepared
def _named(model: type[PollingProfile | Provider], *, name: str) -> QuerySet[Any]:
    return model.objects.filter(name=name)
