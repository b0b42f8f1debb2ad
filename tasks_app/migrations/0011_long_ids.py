"""An index of provider ids that takes ids of any length."""

from django.db import migrations

import tasks_app.db.indexes


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0010_dismissing'),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name='attempt',
            name='attempt_provider_id',
        ),
        migrations.AddIndex(
            model_name='attempt',
            index=tasks_app.db.indexes.LongTextIndex(fields=['provider_task_id'], name='attempt_provider_id'),
        ),
    ]
