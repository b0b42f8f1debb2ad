"""What staff write to each other about a task, and what they paste to find one. None of it changes the task."""

import uuid
from datetime import timedelta

from django.db import models

from tasks_app.models import clock
from tasks_app.models.tasks import Task


class Note(models.Model):
    class Kind(models.TextChoices):
        NOTE = "note"
        HANDED_OVER = "handed_over"
        HANDLED = "handled"
        DISMISSED = "dismissed"
        BROUGHT_BACK = "brought_back"

    task = models.ForeignKey(Task, models.CASCADE, related_name="notes")
    at = models.DateTimeField(default=clock.now)
    author = models.CharField(max_length=200)
    kind = models.CharField(max_length=12, choices=Kind, default=Kind.NOTE)
    text = models.TextField(blank=True)


class HandOver(models.Model):
    """A task that waits for an operator. The row goes once it is handled; the notes keep the history."""

    task = models.OneToOneField(Task, models.CASCADE, primary_key=True, related_name="hand_over")
    note = models.OneToOneField(Note, models.CASCADE, related_name="+")


class Paste(models.Model):
    """A text that someone has looked up. See `support.recent_pastes`."""

    LASTS = timedelta(hours=1)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey("User", models.CASCADE, related_name="+")
    encrypted_text = models.TextField()
    expires_at = models.DateTimeField()
