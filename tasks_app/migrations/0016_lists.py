from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0015_files'),
    ]

    operations = [
        migrations.AddField(
            model_name='attempt',
            name='listings',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='providerstate',
            name='listing_state',
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name='providerstate',
            name='look_due_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='task',
            name='listed_as',
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name='task',
            name='listings',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='task',
            name='look_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='task',
            name='unlisted_until',
            field=models.DateTimeField(null=True),
        ),
    ]
