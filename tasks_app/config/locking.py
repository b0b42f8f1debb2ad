"""The lock that is held while a provider's definition, key or samples change."""

from tasks_app.common.errors import NotFound
from tasks_app.models import Provider, ProviderState


def lock_provider(provider: Provider) -> None:
    """Waits for the provider's lock, and reloads the provider. Call it inside a transaction."""
    if not ProviderState.objects.select_for_update().filter(provider=provider).first():
        raise NotFound(f"{provider.name} has been deleted.")
    provider.refresh_from_db()
