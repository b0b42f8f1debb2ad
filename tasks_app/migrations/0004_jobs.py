"""One poller for each worker, and background jobs that say when they were given up."""

from django.db import migrations, models

from tasks_app.models import clock


def stop_bulk_runs_that_lost_their_jobs(apps, schema_editor):
    """In 0.1.0 a job that kept failing vanished, and its run was left running."""
    jobs = apps.get_model("tasks_app", "Job").objects.filter(function="tasks_app.tasks.bulk_job.work")
    running = apps.get_model("tasks_app", "BulkRun").objects.filter(started_at__isnull=False, ended_at=None)
    running.exclude(pk__in=[job.arguments[0] for job in jobs]).update(
        ended_at=models.F("advanced_at"), stopped_because="Stopped by a fault in Longwatch."
    )


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0003_names")]

    operations = [
        migrations.RemoveField("worker", "ticket"),
        migrations.RemoveField("worker", "shift"),
        migrations.RemoveField("job", "station"),
        migrations.RenameField("job", "failures", "tries"),
        migrations.AlterField("job", "due_at", models.DateTimeField(default=clock.now, null=True)),
        migrations.AddField("job", "given_up_at", models.DateTimeField(null=True)),
        migrations.AddField("job", "title", models.TextField(blank=True)),
        migrations.AddField("job", "page", models.TextField(blank=True)),
        migrations.AddField("alert", "page", models.TextField(blank=True)),
        migrations.RunPython(stop_bulk_runs_that_lost_their_jobs),
    ]
