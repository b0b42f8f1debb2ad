"""Plainer names for tables and columns, the functions of waiting jobs, and a digest that needs no request's body.

A provider also gets a column for its preset, and one for each way in which the demo's providers differ from others.
"""

import hashlib
import json

from django.conf import settings
from django.db import migrations, models
from django.db.models import Q

MOVED_JOBS = {
    "tasks_app.engine.bulkjob.work": "tasks_app.tasks.bulk_job.work",
    "tasks_app.engine.controls.settle_mapped_words": "tasks_app.tasks.mapped_words.settle",
    "tasks_app.review.runs.run_in_cluster": "tasks_app.review.runs.run_in_background",
}


def move_jobs(apps, schema_editor):
    for old, new in MOVED_JOBS.items():
        apps.get_model("tasks_app", "Job").objects.filter(function=old).update(function=new)


def digest_the_accounts(apps, schema_editor):
    """Lets a submit in doubt be resent under its key, if the record shows that its account has not changed since."""
    Task = apps.get_model("tasks_app", "Task")
    in_doubt = Task.objects.filter(Q(may_be_accepted=True) | Q(phase="sending"), status="pending")
    for task in in_doubt.exclude(account_digest="").select_related("provider"):
        digest = digest_of(task.provider) if is_the_same_account(apps, task) else ""
        Task.objects.filter(pk=task.pk).update(account_digest=digest)


def is_the_same_account(apps, task):
    provider = task.provider
    then, now = json.loads(provider.versions.get(number=task.sent_version).document), json.loads(provider.document)
    new_secrets = apps.get_model("tasks_app", "AuditEntry").objects.filter(
        action__in=["provider.secret_set", "provider.secret_dropped"], subject=provider.name, at__gt=task.first_sent_at
    )
    return (then["base_url"], then["auth"]) == (now["base_url"], now["auth"]) and not new_secrets.exists()


def digest_of(provider):
    definition = json.loads(provider.document)
    hook_url = f"{settings.PUBLIC_URL}/hooks/{provider.hook_token}" if settings.PUBLIC_URL else None
    parts = [definition["base_url"], definition["auth"], provider.encrypted_secret, hook_url]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def mark_the_demo(apps, schema_editor):
    apps.get_model("tasks_app", "Provider").objects.filter(sandboxed=True).update(managed_by="demo", muted=True)
    apps.get_model("tasks_app", "PollingProfile").objects.filter(is_demo=True).update(managed_by="demo")


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0002_queue")]

    operations = [
        migrations.RenameModel("Traffic", "ProviderState"),
        migrations.AlterModelTable("station", "tasks_app_station"),
        migrations.RenameModel("Station", "Worker"),
        migrations.RenameModel("Turn", "CallSlot"),
        migrations.RenameModel("IntakeKey", "IdempotencyKey"),
        migrations.RenameField("providerstate", "probed_at", "outage_checked_at"),
        migrations.RenameField("provider", "sealed_secret", "encrypted_secret"),
        migrations.RenameField("webhook", "sealed_secret", "encrypted_secret"),
        migrations.RenameField("webhook", "sealed_old_secret", "encrypted_old_secret"),
        migrations.RenameField("channel", "sealed_url", "encrypted_url"),
        migrations.RenameField("task", "request_digest", "account_digest"),
        migrations.RenameField("attempt", "request_digest", "account_digest"),
        migrations.RemoveField("task", "revision"),
        migrations.AlterField(
            "providerstate",
            "provider",
            models.OneToOneField("tasks_app.provider", models.CASCADE, primary_key=True, related_name="state", serialize=False),
        ),
        migrations.AlterField(
            "callslot", "provider", models.ForeignKey("tasks_app.provider", models.CASCADE, related_name="call_slots")
        ),
        migrations.RenameField("provider", "is_demo", "sandboxed"),
        migrations.AddField("provider", "muted", models.BooleanField(default=False)),
        migrations.AddField("provider", "managed_by", models.CharField(blank=True, max_length=32)),
        migrations.AddField("provider", "preset", models.CharField(blank=True, max_length=64)),
        migrations.AddField("pollingprofile", "managed_by", models.CharField(blank=True, max_length=32)),
        migrations.RunPython(mark_the_demo),
        migrations.RemoveField("pollingprofile", "is_demo"),
        migrations.RunPython(move_jobs),
        migrations.RunPython(digest_the_accounts),
    ]
