"""The tasks that an erasure's preview showed, and the count of those that resubmits added afterwards."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0007_attached_ids")]

    operations = [
        migrations.AddField("erasure", "followed", models.PositiveIntegerField(default=0)),
        migrations.AddField("erasure", "task_ids", models.TextField(blank=True)),
    ]
