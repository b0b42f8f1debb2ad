"""A mark on each task whose present id came from a person, and can so be detached."""

from django.db import migrations, models


def mark_attached_ids(apps, schema_editor):
    """0.1.0 recorded this only as a decision."""
    tasks = apps.get_model("tasks_app", "Task").objects
    attaches = apps.get_model("tasks_app", "Decision").objects.filter(action="attach", allowed=True)
    for task_id, attempt, at in list(attaches.values_list("task_id", "attempt", "at")):
        tasks.filter(pk=task_id, attempt=attempt).update(attached_at=at)


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0006_bulk_stamp")]

    operations = [
        migrations.AddField("task", "attached_at", models.DateTimeField(null=True)),
        migrations.RunPython(mark_attached_ids),
    ]
