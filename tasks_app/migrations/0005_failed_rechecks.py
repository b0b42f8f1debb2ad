"""A mark on each re-check whose read failed, by which an erasure finds it."""

from django.db import migrations, models


def mark_failed_rechecks(apps, schema_editor):
    """0.1.0 recorded this only in the words of the explanation."""
    rechecks = apps.get_model("tasks_app", "Decision").objects.filter(action="recheck")
    rechecks.filter(explanation__startswith="The read failed").update(read_failed=True)


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0004_jobs")]

    operations = [
        migrations.AddField("decision", "read_failed", models.BooleanField(default=False)),
        migrations.RunPython(mark_failed_rechecks),
    ]
