"""The checklist's runs, and the changes of setting that came of them."""

from django.db import models

from tasks_app.models import clock


class Review(models.Model):
    """One run of the checklist. Unless someone saves it, it is deleted after a day."""

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="reviews")
    workload = models.CharField(max_length=255, blank=True)  # blank for all
    since = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=clock.now)

    progress = models.FloatField(default=0)  # 0 to 1
    step = models.CharField(max_length=200, blank=True)
    failed = models.BooleanField(default=False)
    report = models.TextField(blank=True)  # a `review.report.Report` as JSON, once it is finished

    saved_at = models.DateTimeField(null=True)
    saved_by = models.CharField(max_length=200, blank=True)
    title = models.CharField(max_length=200, blank=True)
    notes = models.TextField(blank=True)
    edits = models.PositiveIntegerField(default=0)  # so that two people's notes do not overwrite each other


class Exhibit(models.Model):
    """Exactly the tasks behind one figure of a review."""

    review = models.ForeignKey(Review, models.CASCADE, related_name="exhibits", db_index=False)
    number = models.PositiveIntegerField()
    label = models.TextField()  # support can see it, so it never holds a part of an input
    task_ids = models.TextField()  # a JSON list

    class Meta:
        constraints = [models.UniqueConstraint(fields=["review", "number"], name="one_exhibit_a_number")]


class Change(models.Model):
    """A proposal that an admin applied."""

    provider = models.ForeignKey("Provider", models.CASCADE, related_name="changes")
    review = models.ForeignKey(Review, models.SET_NULL, null=True, related_name="changes")
    document = models.TextField()  # a `review.report.Proposal` as JSON
    author = models.CharField(max_length=200)
    at = models.DateTimeField(default=clock.now)

    profile = models.CharField(max_length=64, blank=True)  # blank if the provider's definition was changed
    version = models.PositiveIntegerField()  # the one that this made
    copied = models.BooleanField(default=False)
    assigned_before = models.CharField(max_length=64, blank=True)  # what the copy replaced; blank if it was inherited

    undone_at = models.DateTimeField(null=True)
    undone_by = models.CharField(max_length=200, blank=True)
