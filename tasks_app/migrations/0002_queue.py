"""The queue, the phase in place of the lane, and each provider's track record."""

import json
from datetime import timedelta

from django.db import migrations, models
from django.db.models import Q

UNFINISHED = ("pending", "queued", "running")
DEADLINE_EXCEEDED, NOT_FOUND = 1, 4


def add_in_place(name, field, column):
    """For a column that cannot be null, AddField would copy all of SQLite's table of tasks."""
    return migrations.RunSQL(
        f'ALTER TABLE tasks_app_task ADD COLUMN "{name}" {column}',
        f'ALTER TABLE tasks_app_task DROP COLUMN "{name}"',
        state_operations=[migrations.AddField("task", name, field)],
    )


def name_the_phases(apps, schema_editor):
    Task, Traffic = apps.get_model("tasks_app", "Task"), apps.get_model("tasks_app", "Traffic")
    versions = apps.get_model("tasks_app", "ProfileVersion").objects.values_list("pk", "document")
    deadlines = {pk: timedelta(seconds=json.loads(document)["deadline"]) for pk, document in versions}
    active = Task.objects.filter(Q(status__in=UNFINISHED) | Q(due_at__isnull=False) | Q(lease_until__isnull=False))
    for pk in list(active.values_list("pk", flat=True)):
        task = Task.objects.get(pk=pk)
        changes = {"caller": task.created_by, "phase": phase_of(task)}
        if task.status in UNFINISHED and not task.retry_due:
            changes |= watched(task) if task.provider_task_id else unaccepted(task, deadlines[task.profile_version_id])
        Task.objects.filter(pk=pk).update(**changes)
        if changes["phase"] == "waiting":
            Traffic.objects.filter(pk=task.provider_id).update(queue_due_at=task.created_at)


def phase_of(task):
    if task.retry_due:
        return "awaiting_retry"
    if task.lease_until and not task.provider_task_id:
        return "sending"
    if task.status in UNFINISHED and not task.provider_task_id:
        return "in_doubt" if task.may_be_accepted else "waiting"
    if not (task.due_at or task.lease_until):
        return "done"
    if task.awaiting_result and task.failed_reads < 3:
        return "fetching"
    return "watching" if task.alarm_at else "following_up"


def watched(task):
    is_running = task.status != "pending" and not task.awaiting_result and not task.flags & (DEADLINE_EXCEEDED | NOT_FOUND)
    return {"place_until": task.deadline_at if is_running else None}


def unaccepted(task, deadline):
    if task.may_be_accepted or task.lease_until:
        place_until = task.first_sent_at + deadline if task.sends else None  # else only a restore put it in doubt
        return {"place_until": place_until, "queued_at": None if task.may_be_accepted else task.changed_at}
    return {
        "queued_at": task.changed_at,
        "first_sent_at": None,
        "due_at": task.quiet_until,
        "alarm_at": task.changed_at + deadline,
    }


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0001_initial")]

    operations = [
        migrations.RemoveIndex("task", "task_due"),
        migrations.RemoveField("task", "lane"),
        add_in_place("caller", models.CharField(blank=True, max_length=200), "varchar(200) NOT NULL DEFAULT ''"),
        add_in_place("phase", models.CharField(default="done", max_length=16), "varchar(16) NOT NULL DEFAULT 'done'"),
        add_in_place("priority", models.SmallIntegerField(default=0), "smallint NOT NULL DEFAULT 0"),
        add_in_place("overtaken", models.SmallIntegerField(default=0), "smallint NOT NULL DEFAULT 0"),
        migrations.AddField("task", "accepted_send", models.BigIntegerField(null=True)),
        migrations.AddField("task", "ending_stands_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "expires_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "id_reused_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "key_seed", models.UUIDField(null=True)),
        migrations.AddField("task", "place_until", models.DateTimeField(null=True)),
        migrations.AddField("task", "prioritized_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "queued_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "rejected_since", models.DateTimeField(null=True)),
        migrations.AddField("traffic", "admission_state", models.JSONField(default=dict)),
        migrations.AddField("traffic", "pollers_turn", models.BooleanField(default=False)),
        migrations.AddField("traffic", "queue_due_at", models.DateTimeField(null=True)),
        migrations.AddField("traffic", "sends", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("traffic", "track_record_state", models.JSONField(default=dict)),
        migrations.AddField("traffic", "written_at", models.DateTimeField(null=True)),
        migrations.RemoveField("traffic", "key_rejected_at"),
        migrations.RemoveField("traffic", "last_failure"),
        migrations.RemoveField("traffic", "streak_failures"),
        migrations.RemoveField("traffic", "streak_started_at"),
        migrations.RemoveField("traffic", "streak_tasks"),
        migrations.AddField("alert", "variant", models.CharField(blank=True, max_length=32)),
        migrations.AddField("alert", "told_before_as", models.JSONField(default=list)),
        migrations.AddIndex(
            "task",
            models.Index(condition=Q(due_at__isnull=False), fields=["provider", "phase", "due_at"], name="task_due"),
        ),
        migrations.AddIndex(
            "task",
            models.Index(
                condition=Q(phase="waiting"),
                fields=["provider", "phase", "caller", "-priority", "id", "workload", "queued_at"],
                name="task_queue",
            ),
        ),
        migrations.AddIndex(
            "task",
            models.Index(
                condition=Q(prioritized_at__isnull=False),
                fields=["provider", "phase", "-prioritized_at", "id"],
                name="task_prioritized",
            ),
        ),
        migrations.AddIndex(
            "task",
            models.Index(
                condition=Q(place_until__isnull=False), fields=["provider", "place_until", "workload"], name="task_place"
            ),
        ),
        # Last, since PostgreSQL alters no table that has changed rows in the same transaction.
        migrations.RunPython(name_the_phases),
    ]
