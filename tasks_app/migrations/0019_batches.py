"""Batches and their rows."""

import django.db.models.deletion
import tasks_app.models.batches
import tasks_app.models.clock
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("tasks_app", "0018_gateway"),
    ]

    operations = [
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=tasks_app.models.batches.new_batch_uid, max_length=32, unique=True)),
                ("name", models.CharField(blank=True, max_length=255)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=tasks_app.models.clock.now)),
                ("columns", models.JSONField(default=list)),
                ("workload", models.CharField(blank=True, max_length=255)),
                ("profile", models.CharField(blank=True, max_length=255)),
                ("tags", models.JSONField(default=list)),
                ("priority", models.SmallIntegerField(default=0)),
                ("expires_in", models.FloatField(null=True)),
                ("key_seed", models.UUIDField()),
                ("payer", models.CharField(blank=True, max_length=200)),
                ("total", models.PositiveIntegerField()),
                ("released", models.PositiveIntegerField(default=0)),
                ("made", models.PositiveIntegerField(default=0)),
                ("released_at", models.DateTimeField(null=True)),
                ("advanced_at", models.DateTimeField(null=True)),
                ("unseen_since", models.DateTimeField(null=True)),
                ("discarded_at", models.DateTimeField(null=True)),
                ("discarded_because", models.TextField(blank=True)),
                ("finished_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="BatchRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.PositiveIntegerField()),
                ("line", models.PositiveIntegerField(null=True)),
                ("cells", models.JSONField(null=True)),
                ("reference", models.CharField(blank=True, max_length=255)),
                ("input", models.TextField(blank=True)),
                ("input_size", models.PositiveIntegerField()),
                ("has_input_files", models.BooleanField(default=False)),
                ("model", models.TextField(blank=True)),
                ("estimate", models.BigIntegerField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="BatchUpload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
            ],
        ),
        migrations.AddField(
            model_name="charge",
            name="batch",
            field=models.CharField(max_length=32, null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="batch_row",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(condition=models.Q(("batch__isnull", False)), fields=["batch"], name="charge_batch"),
        ),
        migrations.AddField(
            model_name="batch",
            name="owner",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="batches", to="tasks_app.token"
            ),
        ),
        migrations.AddField(
            model_name="batch",
            name="provider",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="tasks_app.provider"
            ),
        ),
        migrations.AddField(
            model_name="idempotencykey",
            name="batch",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="batch",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.RESTRICT,
                related_name="tasks",
                to="tasks_app.batch",
                to_field="uid",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("batch__isnull", False)),
                fields=["batch", "status", "resubmitted_as"],
                name="task_batch",
            ),
        ),
        migrations.AddField(
            model_name="batchrow",
            name="batch",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="rows", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            model_name="batchrow",
            name="task",
            field=models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks_app.task"
            ),
        ),
        migrations.AddField(
            model_name="batchupload",
            name="batch",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="uploads", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            model_name="batchupload",
            name="upload",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batch_uses", to="tasks_app.upload"
            ),
        ),
        migrations.AddConstraint(
            model_name="batchrow",
            constraint=models.UniqueConstraint(fields=("batch", "number"), name="one_row_a_number"),
        ),
    ]
