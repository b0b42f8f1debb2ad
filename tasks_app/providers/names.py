"""Finding a provider or a profile by its name, however that was typed."""

from tasks_app.common.errors import NotFound
from tasks_app.common.text import folded, storable
from tasks_app.models import PollingProfile, Provider


def profile_named(name: str) -> PollingProfile:
    if profile := PollingProfile.objects.filter(name=storable(folded(name))).first():
        return profile
    raise NotFound(f"there is no profile named {name!r}")


def provider_named(name: str) -> Provider:
    if provider := Provider.objects.filter(name=storable(folded(name))).first():
        return provider
    raise NotFound(f"there is no provider named {name!r}")
