from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0011_long_ids'),
    ]

    operations = [
        migrations.AddField(
            model_name='task',
            name='awaiting_error',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='task',
            name='retry_withheld',
            field=models.BooleanField(default=False),
        ),
    ]
