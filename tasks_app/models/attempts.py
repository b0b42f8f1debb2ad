"""What is known of an attempt. A task's own row has its present attempt, and `Attempt` has the history."""

from django.db import models

from tasks_app.db.indexes import LongTextIndex
from tasks_app.models import clock
from tasks_app.models.payloads import payload_field


class AttemptState(models.Model):
    """What is known of one attempt. The task's row has the current one, so that a read rewrites one row."""

    status = models.CharField(max_length=12, default="pending")
    raw_status = models.TextField(null=True)  # the provider's last word, verbatim
    provider_task_id = models.TextField(blank=True)

    key = models.CharField(max_length=36, blank=True)  # unique to the attempt; empty for a watched id
    retries_id = models.TextField(blank=True)  # the id to give the provider's own retry call
    sends = models.PositiveIntegerField(default=0)
    first_sent_at = models.DateTimeField(null=True)  # of the sends that were, or may have been, accepted
    sent_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    account_digest = models.CharField(max_length=64, blank=True)  # `Account.digest`, when it was sent
    may_be_accepted = models.BooleanField(default=False)

    accepted_at = models.DateTimeField(null=True)  # or the start of watching
    running_at = models.DateTimeField(null=True)  # first seen running
    # The provider finished between these two: the last read that found it unfinished left, and the next returned.
    unfinished_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    deadline_at = models.DateTimeField(null=True)
    deadline_fired_at = models.DateTimeField(null=True)
    reads = models.PositiveIntegerField(default=0)  # on its timeline
    listings = models.PositiveIntegerField(default=0)  # times that a list has shown it, most of which leave no row

    result = payload_field()
    error = payload_field()
    error_kind = models.CharField(max_length=12, blank=True)
    error_code = models.TextField(blank=True)

    # Its cost, in the amounts of `common.money`.
    model = models.TextField(null=True)  # what it is priced by; null if it was never priced, as a watched id is not
    estimate = models.BigIntegerField(null=True)
    charged = models.BigIntegerField(null=True)
    shares_job = models.BooleanField(default=False)  # another task has the same job, and that job's cost

    class Meta:
        abstract = True

    @property
    def amount(self) -> int | None:
        """What the attempt costs if it is accepted. None is unknown."""
        known = self.estimate if self.charged is None else self.charged
        return 0 if self.shares_job and known else known

    @property
    def is_estimate(self) -> bool:
        return self.charged is None


class AttemptProgress(AttemptState):
    """All on a task's row that starts afresh with each attempt. A field of `Task` itself lasts through retries."""

    flags = models.PositiveSmallIntegerField(default=0)
    progress = models.FloatField(null=True)  # 0 to 1
    kept = models.JSONField(default=dict)

    # Its time in the queue.
    queued_at = models.DateTimeField(null=True)  # until it has been, or may have been, accepted
    prioritized_at = models.DateTimeField(null=True)  # the latest goes first, ahead of every caller's turn
    expires_at = models.DateTimeField(null=True)
    overtaken = models.SmallIntegerField(default=0)  # see `rules.admission.overtaking`
    rejected_since = models.DateTimeField(null=True)  # each send since then has got 401, 402 or 403
    place_until = models.DateTimeField(null=True)  # it counts against `max_running` until then

    # What the poller does next.
    due_at = models.DateTimeField(null=True)  # a waiting task has none, unless it must rest before its turn
    alarm_at = models.DateTimeField(null=True)  # when time alone changes the task, even if no call can be made
    lease_until = models.DateTimeField(null=True)  # a call is in flight; the exact value identifies it
    is_uploading = models.BooleanField(default=False)  # that call is an upload, which starts no job
    lease_holder = models.CharField(max_length=16, blank=True)
    waits = models.PositiveIntegerField(default=0)  # the position in the profile's schedule
    reads_left = models.PositiveIntegerField(default=0)
    close_until = models.DateTimeField(null=True)  # follow-up reads start here
    hinted = models.BooleanField(default=False)
    hints = models.PositiveIntegerField(default=0)
    unlisted_until = models.DateTimeField(null=True)  # lists have not served it, so it is read by itself
    look_at = models.DateTimeField(null=True)  # when the job of an uncertain submit is next looked for

    # What the reads so far add up to.
    last_read_at = models.DateTimeField(null=True)
    last_body = payload_field()
    read_characters = models.PositiveIntegerField(null=True)  # with the next, see `tasks.changing_replies`
    latest_bodies = models.JSONField(null=True)
    listed_as = models.TextField(null=True)  # the word that a list last had for it
    heard_at = models.DateTimeField(null=True)  # when the newest answered read left; an older one changes nothing
    judged_version = models.PositiveIntegerField(null=True)  # of the provider's definition
    failed_reads = models.PositiveIntegerField(default=0)  # in a row
    failing_since = models.DateTimeField(null=True)
    missing_since = models.DateTimeField(null=True)
    awaiting_result = models.BooleanField(default=False)
    awaiting_error = models.BooleanField(default=False)  # the job has failed, and the `failure` call is next
    retry_withheld = models.BooleanField(default=False)  # meanwhile: a person's action found that failure
    success_seen_at = models.DateTimeField(null=True)
    ending_stands_at = models.DateTimeField(null=True)  # an ending that may be stale is believed from then on
    accepted_send = models.BigIntegerField(null=True)  # the number, among the provider's sends, that got the id
    attached_at = models.DateTimeField(null=True)  # a person gave it its id
    id_reused_at = models.DateTimeField(null=True)  # the provider gave its id to another request

    retry_due = models.BooleanField(default=False)  # the attempt has failed, and the task is pending its retry
    cancel_requested_at = models.DateTimeField(null=True)

    payer = models.CharField(max_length=200, blank=True)  # the caller whose budget it counts against
    cost_day = models.PositiveIntegerField(null=True)  # see `Ledger.place`
    charged_number = models.FloatField(null=True)  # as the reply had it

    dismissed_at = models.DateTimeField(null=True)  # see `health.attention`
    thinned_at = models.DateTimeField(null=True)  # the bodies of its routine reads were dropped
    erased_at = models.DateTimeField(null=True)
    # The age of a restored backup, until a read shows that the attempt cannot have been retried since.
    unseen_since = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class Attempt(AttemptState):
    """One try of a task. The current attempt's row is refreshed at each transition, not at each read."""

    task = models.ForeignKey("Task", models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "number"], name="one_attempt_a_number")]
        indexes = [LongTextIndex(fields=["provider_task_id"], name="attempt_provider_id")]
