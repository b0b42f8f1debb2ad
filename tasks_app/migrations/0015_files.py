import django.db.models.deletion
import tasks_app.models.clock
import tasks_app.models.files
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('tasks_app', '0014_large_values'),
    ]

    operations = [
        migrations.CreateModel(
            name='Blob',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('path', models.CharField(max_length=100, unique=True)),
                ('size', models.PositiveBigIntegerField()),
                ('sha256', models.CharField(max_length=64)),
                ('created_at', models.DateTimeField(default=tasks_app.models.clock.now)),
                ('is_settled', models.BooleanField(default=False)),
                ('place', models.TextField(blank=True, default='')),
                ('task_uid', models.CharField(blank=True, db_index=True, default='', max_length=32)),
                ('is_missing', models.BooleanField(default=False)),
                ('is_erased', models.BooleanField(default=False)),
                ('spared_until', models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Machine',
            fields=[
                ('key', models.CharField(max_length=32, primary_key=True, serialize=False)),
                ('host', models.CharField(max_length=255)),
                ('place', models.TextField()),
                ('seen_at', models.DateTimeField()),
                ('trouble', models.TextField(blank=True)),
                ('lacks_disk', models.BooleanField(default=False)),
                ('apart_from', models.JSONField(default=list)),
            ],
        ),
        migrations.AddField(
            model_name='retention',
            name='file_cap',
            field=models.PositiveBigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='retention',
            name='file_days',
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='task',
            name='has_input_files',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='task',
            name='is_uploading',
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name='ResultFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('attempt', models.PositiveIntegerField()),
                ('number', models.PositiveIntegerField()),
                ('created_at', models.DateTimeField(default=tasks_app.models.clock.now)),
                ('source', models.CharField(max_length=8)),
                ('url', models.TextField(blank=True)),
                ('position', models.PositiveIntegerField(default=0)),
                ('uses_key', models.BooleanField(default=False)),
                ('link_expires_at', models.DateTimeField(null=True)),
                ('state', models.CharField(default='pending', max_length=8)),
                ('name', models.CharField(max_length=255)),
                ('content_type', models.CharField(blank=True, max_length=255)),
                ('size', models.PositiveBigIntegerField(null=True)),
                ('sha256', models.CharField(blank=True, max_length=64)),
                ('kept_at', models.DateTimeField(null=True)),
                ('due_at', models.DateTimeField(null=True)),
                ('lease', models.CharField(blank=True, max_length=16)),
                ('tries', models.PositiveIntegerField(default=0)),
                ('problem', models.TextField(blank=True)),
                ('shortage', models.CharField(blank=True, max_length=8)),
                ('blob', models.OneToOneField(null=True, on_delete=django.db.models.deletion.PROTECT, related_name='result_file', to='tasks_app.blob')),
                ('provider', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tasks_app.provider')),
                ('task', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='files', to='tasks_app.task')),
            ],
        ),
        migrations.CreateModel(
            name='FileLink',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('created_by', models.CharField(max_length=200)),
                ('created_at', models.DateTimeField(default=tasks_app.models.clock.now)),
                ('expires_at', models.DateTimeField(db_index=True)),
                ('token', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='tasks_app.token')),
                ('file', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='links', to='tasks_app.resultfile')),
            ],
        ),
        migrations.CreateModel(
            name='Upload',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('uid', models.CharField(default=tasks_app.models.files.new_upload_uid, max_length=32, unique=True)),
                ('owner', models.CharField(max_length=200)),
                ('name', models.CharField(max_length=255)),
                ('content_type', models.CharField(max_length=255)),
                ('created_at', models.DateTimeField(default=tasks_app.models.clock.now)),
                ('blob', models.OneToOneField(on_delete=django.db.models.deletion.PROTECT, related_name='upload', to='tasks_app.blob')),
            ],
        ),
        migrations.CreateModel(
            name='InputFile',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('value', models.TextField(blank=True)),
                ('value_is_for', models.CharField(blank=True, max_length=100)),
                ('uploaded_at', models.DateTimeField(null=True)),
                ('task', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='input_files', to='tasks_app.task')),
                ('upload', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='uses', to='tasks_app.upload')),
            ],
        ),
        migrations.AddIndex(
            model_name='resultfile',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='file_due'),
        ),
        migrations.AddIndex(
            model_name='resultfile',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['provider', 'created_at'], name='file_backlog'),
        ),
        migrations.AddIndex(
            model_name='resultfile',
            index=models.Index(condition=models.Q(('blob__isnull', False)), fields=['kept_at'], name='file_kept'),
        ),
        migrations.AddConstraint(
            model_name='resultfile',
            constraint=models.UniqueConstraint(fields=('task', 'attempt', 'number'), name='one_file_a_number'),
        ),
    ]
