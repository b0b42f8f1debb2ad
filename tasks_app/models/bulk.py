"""One action over many tasks. See `tasks.bulk`."""

from django.db import models

from tasks_app.models import clock

_SAME_ORDER = "same_order"


class BulkRun(models.Model):
    """One action over many tasks. It is a preview until it is started."""

    action = models.CharField(max_length=16)
    user = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    created_by = models.CharField(max_length=200)
    description = models.TextField()  # of how the tasks were chosen
    reason = models.TextField(blank=True)
    seconds = models.FloatField(null=True)  # to extend by
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField(null=True)
    advanced_at = models.DateTimeField(null=True)  # when a task last had its turn
    ended_at = models.DateTimeField(null=True)
    stopped_because = models.TextField(blank=True)

    @property
    def signature(self) -> str:
        """The actor's name on each decision, by which a run knows its own after a crash."""
        return f"{self.created_by} (bulk action {self.pk})"

    @property
    def running(self) -> bool:
        return self.started_at is not None and self.ended_at is None


class BulkItem(models.Model):
    """A task as the preview saw it, and what came of acting on it. It outlives the task, so has no foreign key."""

    class State(models.TextChoices):
        SKIPPED = "skipped"  # by the gate, at the preview
        DOUBTFUL = "doubtful"  # left out unless the person includes it, with a reason
        WAITING = "waiting"
        ACTING = "acting"
        DONE = "done"
        REFUSED = "refused"  # at its turn

    run = models.ForeignKey(BulkRun, models.CASCADE, related_name="items", db_index=False)
    task_id = models.BigIntegerField()
    provider_id = models.BigIntegerField()
    attempt = models.PositiveIntegerField()
    billed = models.BooleanField(default=False)
    estimate = models.BigIntegerField(null=True)  # of the attempt that it would queue
    doubted = models.BooleanField(default=False)  # until its turn, `code` then says which doubt was shown
    stamp = models.CharField(max_length=24, blank=True)  # see `tasks.action_stamps`
    state = models.CharField(max_length=8, choices=State)
    code = models.CharField(max_length=32, blank=True)
    message = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["run", "state", "provider_id"], name="bulk_item_state")]

    def doubt_for_its_order(self, warning: str) -> None:
        """Leaves it out unless it is included. A doubt of the gate's stays in the code, so each pair is asked apart."""
        self.state = self.State.DOUBTFUL
        self.code = f"{self.code}_{_SAME_ORDER}" if self.doubted else _SAME_ORDER
        self.message = f"{warning} {self.message}".strip()

    @property
    def shown_doubt(self) -> str:
        """The code of the gate's doubt that the preview showed. The run's reason answers no other."""
        return self.code.removesuffix(f"_{_SAME_ORDER}") if self.doubted else ""
