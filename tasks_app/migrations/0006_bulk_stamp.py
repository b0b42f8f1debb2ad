"""The stamp of what a bulk preview showed of each task."""

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0005_failed_rechecks'),
    ]

    operations = [
        migrations.AddField(
            model_name='bulkitem',
            name='stamp',
            field=models.CharField(blank=True, max_length=24),
        ),
    ]
