"""Works out, for the rows that 0.1.0 stored, what 0.2.0 keeps in columns of their own."""

import hashlib
import json
import secrets
from datetime import timedelta

from django.conf import settings
from django.db import migrations, models
from django.db.models import Q
from django.utils.crypto import salted_hmac

from tasks_app.providers.definition import Definition
from tasks_app.providers.presets.origins import stored_form
from tasks_app.providers.presets.recognising import origin_after, released_presets

UNFINISHED = ("pending", "queued", "running")
DEADLINE_EXCEEDED, NOT_FOUND = 1, 4
MOVED_JOBS = {
    "tasks_app.engine.bulkjob.work": "tasks_app.tasks.bulk_job.work",
    "tasks_app.engine.controls.settle_mapped_words": "tasks_app.tasks.mapped_words.settle",
    "tasks_app.review.runs.run_in_cluster": "tasks_app.review.runs.run_in_background",
}


def name_the_installation(apps, schema_editor):
    """By the secret key, so that each restore of one backup from 0.1.0 gives providers the same idempotency keys."""
    uid = salted_hmac("longwatch.installation", "", algorithm="sha256").hexdigest()
    apps.get_model("tasks_app", "Installation").objects.create(uid=uid)


def name_the_phases(apps, schema_editor):
    Task, ProviderState = apps.get_model("tasks_app", "Task"), apps.get_model("tasks_app", "ProviderState")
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
            ProviderState.objects.filter(pk=task.provider_id).update(queue_due_at=task.created_at)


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
    is_running = (
        task.status != "pending" and not task.awaiting_result and not task.flags & (DEADLINE_EXCEEDED | NOT_FOUND)
    )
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


def stamp_the_secrets(apps, schema_editor):
    for provider in apps.get_model("tasks_app", "Provider").objects.exclude(encrypted_secret=""):
        provider.secret_stamp = secrets.token_hex(8)
        provider.save(update_fields=["secret_stamp"])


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
    parts = [definition["base_url"], definition["auth"], provider.secret_stamp, hook_url]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def move_jobs(apps, schema_editor):
    for old, new in MOVED_JOBS.items():
        apps.get_model("tasks_app", "Job").objects.filter(function=old).update(function=new)


def stop_bulk_runs_that_lost_their_jobs(apps, schema_editor):
    """In 0.1.0 a job that kept failing vanished, and its run was left running."""
    jobs = apps.get_model("tasks_app", "Job").objects.filter(function="tasks_app.tasks.bulk_job.work")
    running = apps.get_model("tasks_app", "BulkRun").objects.filter(started_at__isnull=False, ended_at=None)
    running.exclude(pk__in=[job.arguments[0] for job in jobs]).update(
        ended_at=models.F("advanced_at"), stopped_because="Stopped by a fault in Longwatch."
    )


def mark_failed_rechecks(apps, schema_editor):
    """0.1.0 recorded this only in the words of the explanation."""
    rechecks = apps.get_model("tasks_app", "Decision").objects.filter(action="recheck")
    rechecks.filter(explanation__startswith="The read failed").update(read_failed=True)


def mark_attached_ids(apps, schema_editor):
    """0.1.0 recorded this only as a decision."""
    tasks = apps.get_model("tasks_app", "Task").objects
    attaches = apps.get_model("tasks_app", "Decision").objects.filter(action="attach", allowed=True)
    for task_id, attempt, at in list(attaches.values_list("task_id", "attempt", "at")):
        tasks.filter(pk=task_id, attempt=attempt).update(attached_at=at)


def recognise_presets(apps, schema_editor):
    """0.1.0 recorded no origin of a definition, so it is told from the content."""
    for provider in apps.get_model("tasks_app", "Provider").objects.filter(managed_by=""):
        bodies = {json.loads(sample.document).get("body") for sample in provider.samples.all()}
        origin = None
        for version in provider.versions.order_by("number"):
            try:
                definition = Definition.model_validate_json(version.document)
            except ValueError:
                continue  # one that cannot be read must not stop the upgrade
            origin = origin_after(origin, definition, bodies, released_presets().values())
            provider.versions.filter(pk=version.pk).update(origin=stored_form(origin))


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0003_tables")]

    operations = [
        migrations.RunPython(name_the_installation),
        migrations.RunPython(name_the_phases),
        migrations.RunPython(stamp_the_secrets),
        migrations.RunPython(digest_the_accounts),
        migrations.RunPython(move_jobs),
        migrations.RunPython(stop_bulk_runs_that_lost_their_jobs),
        migrations.RunPython(mark_failed_rechecks),
        migrations.RunPython(mark_attached_ids),
        migrations.RunPython(recognise_presets),
    ]
