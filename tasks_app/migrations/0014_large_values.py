"""What an attempt has stored of its replies, and webhooks that leave out large results."""

from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0013_origins'),
    ]

    operations = [
        migrations.AddField(
            model_name='task',
            name='latest_bodies',
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name='task',
            name='read_characters',
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='webhook',
            name='omit_large',
            field=models.BooleanField(default=False),
        ),
    ]
