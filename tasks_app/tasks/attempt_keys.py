"""Each attempt's idempotency key at the provider.

Keys are derived, not drawn, so that an installation that is restored from a backup comes to the same ones again. A
provider that honours them then answers with the job that it already has. They do not depend on the secret key,
which may have been rotated or lost in between.
"""

import uuid
from functools import cache

from django.utils.crypto import salted_hmac

from tasks_app.models import Installation


def seed_of_request(caller: str, idempotency_key: str, request_digest: str) -> uuid.UUID:
    """Derives the seed of a task that its caller has named with an Idempotency-Key. Any other gets a random one."""
    return _derived("request", caller, idempotency_key, request_digest)


def seed_of_resubmit(seed: uuid.UUID, input_text: str) -> uuid.UUID:
    return _derived("resubmit", str(seed), input_text)


def seed_of_row(batch_seed: uuid.UUID, number: int) -> uuid.UUID:
    return _derived("row", str(batch_seed), str(number))


def key_of(seed: uuid.UUID | None, attempt: int) -> str:
    """Derives an attempt's idempotency key. A task that was stored without a seed gets random ones."""
    return str(_derived("attempt", str(seed), str(attempt)) if seed else uuid.uuid4())


@cache
def installation_uid() -> str:
    """Only a restore changes it, and nothing else runs then."""
    return Installation.current().uid


def _derived(purpose: str, *parts: str) -> uuid.UUID:
    """Hashes the parts with the installation's uid, into the form of a random UUID, which some APIs ask for."""
    digest = salted_hmac(f"longwatch.key.{purpose}", "\0".join(parts), installation_uid(), algorithm="sha256").digest()
    return uuid.UUID(bytes=digest[:16], version=4)
