from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0023_single_sign_on'),
    ]

    operations = [
        migrations.AddField(
            model_name='webhook',
            name='stopped_at',
            field=models.DateTimeField(null=True),
        ),
    ]
