"""Keeps the tables of this package small."""

from datetime import timedelta

from tasks_app.background import jobs
from tasks_app.models import Alert, Silence, clock
from tasks_app.notify import decisions
from tasks_app.notify.webhooks import queue

ALERTS_KEPT_FOR = timedelta(days=90)


@jobs.job("Tidying alerts and webhook logs", "/alerts/")
def tidy() -> float | None:
    """Deletes old alerts, silences and deliveries, and the background jobs that are no longer worth an alert."""
    now = clock.now()
    Alert.objects.filter(resolved_at__lt=now - ALERTS_KEPT_FOR).delete()
    Silence.objects.filter(until__lt=now).delete()
    jobs.forget_the_long_given_up()
    return 1 if any([queue.tidy(), decisions.fold()]) else None
