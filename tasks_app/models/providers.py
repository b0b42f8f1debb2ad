import secrets
from datetime import datetime
from functools import cached_property

from django.db import models

from tasks_app.models import clock
from tasks_app.rules.admission import Admission
from tasks_app.rules.listing import Listing
from tasks_app.rules.ratelimit import Hold
from tasks_app.rules.trackrecord import TrackRecord

_LIMIT_IS_CURRENT_FOR = 2  # seconds


def new_hook_token() -> str:
    return secrets.token_urlsafe(24)


class Provider(models.Model):
    """One account at one API. `providers.account.account_of` gives its parsed definition and its secret."""

    name = models.CharField(max_length=64, unique=True)
    # A copy of the newest version, so that the poller needs no join.
    version = models.PositiveIntegerField()
    document = models.TextField()
    encrypted_secret = models.TextField(blank=True)
    secret_stamp = models.CharField(max_length=16, blank=True)  # new with each secret, but not with a new secret key
    hook_token = models.CharField(max_length=64, unique=True, default=new_hook_token)
    # The part of Longwatch that added it, supplies its key and removes it again. Blank for an admin's own.
    managed_by = models.CharField(max_length=32, blank=True)
    muted = models.BooleanField(default=False)  # it causes no alert message, no webhook and no log line for each call
    sandboxed = models.BooleanField(default=False)  # it may call only the sandbox; see `Account.is_cut_off`
    archived_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.name


class ProviderVersion(models.Model):
    """A provider's definition at one time. It never changes, and never holds the secret."""

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    document = models.TextField()  # JSON
    origin = models.TextField(blank=True)  # the preset that it is from: see `providers.presets.origins`
    author = models.CharField(max_length=200)
    note = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "number"], name="one_provider_version_a_number")]


class ProviderState(models.Model):
    """How calls to a provider are going. All workers share this row, and lock it before any of its tasks."""

    provider = models.OneToOneField(Provider, models.CASCADE, primary_key=True, related_name="state")
    submits_paused = models.BooleanField(default=False)
    reads_paused = models.BooleanField(default=False)

    next_slot_at = models.DateTimeField(null=True)
    blocked_until = models.DateTimeField(null=True)  # by a 429 to anything but a submit
    resumed_at = models.DateTimeField(null=True)
    full_at = models.DateTimeField(null=True)  # when work last had to wait for `max_concurrency`
    pollers_turn = models.BooleanField(default=False)  # the last call was a person's
    written_at = models.DateTimeField(null=True)  # of any of its tasks, which shows when the clock has stepped back

    sends = models.PositiveBigIntegerField(default=0)  # only ever grows, which shows when the database has gone back
    queue_due_at = models.DateTimeField(null=True)  # when the poller next looks at the queue
    admission_state = models.JSONField(default=dict)
    look_due_at = models.DateTimeField(null=True)  # the soonest `look_at` of its tasks
    listing_state = models.JSONField(default=dict)

    last_good_at = models.DateTimeField(null=True)  # of a read
    last_failure_at = models.DateTimeField(null=True)
    track_record_state = models.JSONField(default=dict)
    backing_off_since = models.DateTimeField(null=True)
    outage_checked_at = models.DateTimeField(null=True)

    @cached_property
    def admission(self) -> Admission:
        """`admission_state`, parsed. Changes to it are stored by the `TaskTransaction` that holds the row."""
        return Admission.model_validate(self.admission_state)

    @cached_property
    def track_record(self) -> TrackRecord:
        """`track_record_state`, parsed. Changes to it are stored by the `TaskTransaction` that holds the row."""
        return TrackRecord.model_validate(self.track_record_state)

    @cached_property
    def listing(self) -> Listing:
        """`listing_state`, parsed. Changes to it are stored by the `TaskTransaction` that holds the row."""
        return Listing.model_validate(self.listing_state)

    def dump_documents(self) -> None:
        """Puts the parsed documents back into their columns, if they have been used."""
        if "listing" in vars(self):
            self.listing_state = self.listing.model_dump(mode="json", exclude_defaults=True)
        if "admission" in vars(self):
            self.admission_state = self.admission.model_dump(mode="json", exclude_defaults=True)
        if "track_record" in vars(self):
            self.track_record_state = self.track_record.model_dump(mode="json", exclude_defaults=True)

    def wake_queue(self, now: datetime) -> None:
        self.queue_due_at = min(self.queue_due_at or now, now)

    def hold(self, now: datetime, *, submits: bool) -> Hold | None:
        """Why the poller's submits, or its reads, are waiting."""
        if stop := self.stop(now, submits=submits):
            return stop
        if self.next_slot_at and self.next_slot_at > now:
            return Hold.RATE_LIMIT
        return Hold.CONCURRENCY if self.was_full_lately(now) else None

    def was_full_lately(self, now: datetime) -> bool:
        return self.full_at is not None and (now - self.full_at).total_seconds() < _LIMIT_IS_CURRENT_FOR

    def stop(self, now: datetime, *, submits: bool) -> Hold | None:
        """The holds that stop calls altogether, rather than pace them."""
        if self.submits_paused if submits else self.reads_paused:
            return Hold.PAUSED
        if self.blocked_until and self.blocked_until > now:
            return Hold.RETRY_AFTER
        return Hold.BACKING_OFF if self.backing_off_since else None


class CallSlot(models.Model):
    """A person's call, waiting or under way. It counts against `max_concurrency`, so the poller leaves it room."""

    provider = models.ForeignKey(Provider, models.CASCADE, related_name="call_slots")
    expires_at = models.DateTimeField()
    started = models.BooleanField(default=False)
