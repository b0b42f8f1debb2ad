"""The tables, columns and indexes of 0.2.0."""

import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import tasks_app.db.indexes
import tasks_app.models.batches
import tasks_app.models.clock
import tasks_app.models.files


def add_in_place(model, name, field, column):
    """For a column that cannot be null, AddField would copy all of a large table on SQLite."""
    return migrations.RunSQL(
        f'ALTER TABLE tasks_app_{model} ADD COLUMN "{name}" {column}',
        f'ALTER TABLE tasks_app_{model} DROP COLUMN "{name}"',
        state_operations=[migrations.AddField(model, name, field)],
    )


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tasks_app", "0002_names"),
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
        migrations.CreateModel(
            name="Blob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("path", models.CharField(max_length=100, unique=True)),
                ("place", models.TextField(blank=True, default="")),
                ("task_uid", models.CharField(blank=True, db_index=True, default="", max_length=32)),
                ("size", models.PositiveBigIntegerField()),
                ("sha256", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField(default=tasks_app.models.clock.now)),
                ("is_settled", models.BooleanField(default=False)),
                ("is_missing", models.BooleanField(default=False)),
                ("is_erased", models.BooleanField(default=False)),
                ("spared_until", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("chain", models.BigIntegerField()),
                ("attempt", models.PositiveIntegerField()),
                ("model", models.TextField(blank=True)),
                ("caller", models.CharField(max_length=200)),
                ("tags", models.TextField()),
                ("batch", models.CharField(max_length=32, null=True)),
                ("day", models.PositiveIntegerField()),
                ("amount", models.BigIntegerField(null=True)),
                ("is_estimate", models.BooleanField()),
                ("bought", models.CharField(max_length=12)),
            ],
        ),
        migrations.CreateModel(
            name="DayTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.PositiveIntegerField()),
                ("payer", models.CharField(max_length=200)),
                ("whole", models.BigIntegerField()),
                ("billionths", models.BigIntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="FileLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("created_by", models.CharField(max_length=200)),
                ("created_at", models.DateTimeField(default=tasks_app.models.clock.now)),
                ("expires_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Upload",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(default=tasks_app.models.files.new_upload_uid, max_length=32, unique=True)),
                ("owner", models.CharField(max_length=200)),
                ("name", models.CharField(max_length=255)),
                ("content_type", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField(default=tasks_app.models.clock.now)),
            ],
        ),
        migrations.CreateModel(
            name="GatewayRefusal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("code", models.CharField(max_length=64)),
                ("status", models.PositiveSmallIntegerField()),
                ("message", models.TextField()),
                ("caller", models.TextField(blank=True)),
                ("call", models.TextField(blank=True)),
                ("at", models.DateTimeField(default=tasks_app.models.clock.now)),
            ],
        ),
        migrations.CreateModel(
            name="GatewaySubmit",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="tasks_app.task",
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                (
                    "answer",
                    models.CharField(
                        blank=True,
                        choices=[("", "None"), ("given", "Given"), ("taken_back", "Taken Back")],
                        max_length=12,
                    ),
                ),
                ("process", models.CharField(blank=True, max_length=16)),
                ("seen_at", models.DateTimeField(default=tasks_app.models.clock.now)),
            ],
        ),
        migrations.CreateModel(
            name="InputFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("value", models.TextField(blank=True)),
                ("value_is_for", models.CharField(blank=True, max_length=100)),
                ("uploaded_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=64)),
                ("retired_keys", models.JSONField(default=list)),
                ("storage_claim", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="Machine",
            fields=[
                ("key", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("host", models.CharField(max_length=255)),
                ("place", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("trouble", models.TextField(blank=True)),
                ("lacks_disk", models.BooleanField(default=False)),
                ("apart_from", models.JSONField(default=list)),
            ],
        ),
        migrations.CreateModel(
            name="Paste",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("encrypted_text", models.TextField()),
                ("expires_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="ResultFile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempt", models.PositiveIntegerField()),
                ("number", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=tasks_app.models.clock.now)),
                ("source", models.CharField(max_length=8)),
                ("url", models.TextField(blank=True)),
                ("position", models.PositiveIntegerField(default=0)),
                ("uses_key", models.BooleanField(default=False)),
                ("link_expires_at", models.DateTimeField(null=True)),
                ("state", models.CharField(default="pending", max_length=8)),
                ("name", models.CharField(max_length=255)),
                ("content_type", models.CharField(blank=True, max_length=255)),
                ("size", models.PositiveBigIntegerField(null=True)),
                ("sha256", models.CharField(blank=True, max_length=64)),
                ("kept_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("lease", models.CharField(blank=True, max_length=16)),
                ("tries", models.PositiveIntegerField(default=0)),
                ("problem", models.TextField(blank=True)),
                ("shortage", models.CharField(blank=True, max_length=8)),
            ],
        ),
        migrations.RemoveIndex(
            model_name="attempt",
            name="attempt_provider_id",
        ),
        migrations.RemoveIndex(
            model_name="task",
            name="task_due",
        ),
        migrations.RemoveField("job", "station"),
        migrations.RemoveField("providerstate", "key_rejected_at"),
        migrations.RemoveField("providerstate", "last_failure"),
        migrations.RemoveField("providerstate", "streak_failures"),
        migrations.RemoveField("providerstate", "streak_started_at"),
        migrations.RemoveField("providerstate", "streak_tasks"),
        migrations.RemoveField("task", "lane"),
        migrations.RemoveField("task", "revision"),
        migrations.RemoveField("worker", "shift"),
        migrations.RemoveField("worker", "ticket"),
        migrations.AddField("alert", "page", models.TextField(blank=True)),
        migrations.AddField("alert", "told_before_as", models.JSONField(default=list)),
        migrations.AddField("alert", "variant", models.CharField(blank=True, max_length=32)),
        migrations.AddField("attempt", "charged", models.BigIntegerField(null=True)),
        migrations.AddField("attempt", "estimate", models.BigIntegerField(null=True)),
        add_in_place("attempt", "listings", models.PositiveIntegerField(default=0), "integer NOT NULL DEFAULT 0"),
        migrations.AddField("attempt", "model", models.TextField(null=True)),
        add_in_place("attempt", "shares_job", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        migrations.AddField("bulkitem", "estimate", models.BigIntegerField(null=True)),
        migrations.AddField("bulkitem", "stamp", models.CharField(blank=True, max_length=24)),
        migrations.AddField("decision", "read_failed", models.BooleanField(default=False)),
        migrations.AddField("erasure", "followed", models.PositiveIntegerField(default=0)),
        migrations.AddField("erasure", "task_ids", models.TextField(blank=True)),
        migrations.AddField("job", "given_up_at", models.DateTimeField(null=True)),
        migrations.AddField("job", "page", models.TextField(blank=True)),
        migrations.AddField("job", "title", models.TextField(blank=True)),
        migrations.AddField("provider", "secret_stamp", models.CharField(blank=True, max_length=16)),
        migrations.AddField("providerstate", "admission_state", models.JSONField(default=dict)),
        migrations.AddField("providerstate", "listing_state", models.JSONField(default=dict)),
        migrations.AddField("providerstate", "look_due_at", models.DateTimeField(null=True)),
        migrations.AddField("providerstate", "pollers_turn", models.BooleanField(default=False)),
        migrations.AddField("providerstate", "queue_due_at", models.DateTimeField(null=True)),
        migrations.AddField("providerstate", "sends", models.PositiveBigIntegerField(default=0)),
        migrations.AddField("providerstate", "track_record_state", models.JSONField(default=dict)),
        migrations.AddField("providerstate", "written_at", models.DateTimeField(null=True)),
        migrations.AddField("providerversion", "origin", models.TextField(blank=True)),
        migrations.AddField("retention", "file_cap", models.PositiveBigIntegerField(null=True)),
        migrations.AddField("retention", "file_days", models.PositiveIntegerField(null=True)),
        migrations.AddField("task", "accepted_send", models.BigIntegerField(null=True)),
        migrations.AddField("task", "attached_at", models.DateTimeField(null=True)),
        add_in_place("task", "awaiting_error", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        migrations.AddField("task", "batch_row", models.PositiveIntegerField(null=True)),
        add_in_place(
            "task", "caller", models.CharField(blank=True, max_length=200), "varchar(200) NOT NULL DEFAULT ''"
        ),
        migrations.AddField("task", "charged", models.BigIntegerField(null=True)),
        migrations.AddField("task", "charged_number", models.FloatField(null=True)),
        migrations.AddField("task", "cost_day", models.PositiveIntegerField(null=True)),
        migrations.AddField("task", "dismissed_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "earlier_cost", models.BigIntegerField(null=True)),
        add_in_place(
            "task", "earlier_cost_is_estimate", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"
        ),
        migrations.AddField("task", "ending_stands_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "estimate", models.BigIntegerField(null=True)),
        migrations.AddField("task", "expires_at", models.DateTimeField(null=True)),
        add_in_place("task", "has_input_files", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        migrations.AddField("task", "id_reused_at", models.DateTimeField(null=True)),
        add_in_place("task", "is_uploading", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        migrations.AddField("task", "key_seed", models.UUIDField(null=True)),
        migrations.AddField("task", "latest_bodies", models.JSONField(null=True)),
        migrations.AddField("task", "listed_as", models.TextField(null=True)),
        add_in_place("task", "listings", models.PositiveIntegerField(default=0), "integer NOT NULL DEFAULT 0"),
        migrations.AddField("task", "look_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "model", models.TextField(null=True)),
        add_in_place("task", "overtaken", models.SmallIntegerField(default=0), "smallint NOT NULL DEFAULT 0"),
        migrations.AddField("task", "passed_headers", models.JSONField(null=True)),
        add_in_place("task", "payer", models.CharField(blank=True, max_length=200), "varchar(200) NOT NULL DEFAULT ''"),
        add_in_place(
            "task", "phase", models.CharField(default="done", max_length=16), "varchar(16) NOT NULL DEFAULT 'done'"
        ),
        migrations.AddField("task", "place_until", models.DateTimeField(null=True)),
        migrations.AddField("task", "prioritized_at", models.DateTimeField(null=True)),
        add_in_place("task", "priority", models.SmallIntegerField(default=0), "smallint NOT NULL DEFAULT 0"),
        migrations.AddField("task", "queued_at", models.DateTimeField(null=True)),
        migrations.AddField("task", "read_characters", models.PositiveIntegerField(null=True)),
        migrations.AddField("task", "rejected_since", models.DateTimeField(null=True)),
        add_in_place("task", "retry_withheld", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        add_in_place("task", "shares_job", models.BooleanField(default=False), "boolean NOT NULL DEFAULT FALSE"),
        migrations.AddField("task", "unlisted_until", models.DateTimeField(null=True)),
        migrations.AddField("token", "budget", models.CharField(blank=True, max_length=32)),
        migrations.AddField("token", "providers", models.JSONField(blank=True, default=list)),
        migrations.AddField("token", "refused_at", models.DateTimeField(null=True)),
        migrations.AddField("user", "encrypted_sso_tokens", models.TextField(blank=True, default="")),
        migrations.AddField("user", "sso_asked_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("user", "sso_confirmed_at", models.DateTimeField(blank=True, null=True)),
        migrations.AddField("user", "sso_issuer", models.TextField(blank=True, default="")),
        migrations.AddField("user", "sso_lacks_group", models.BooleanField(default=False)),
        migrations.AddField("user", "sso_subject", models.CharField(blank=True, default="", max_length=255)),
        migrations.AddField("webhook", "omit_large", models.BooleanField(default=False)),
        migrations.AddField("webhook", "stopped_at", models.DateTimeField(null=True)),
        migrations.AlterField(
            model_name="callslot",
            name="provider",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="call_slots", to="tasks_app.provider"
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="due_at",
            field=models.DateTimeField(default=tasks_app.models.clock.now, null=True),
        ),
        migrations.AlterField(
            model_name="note",
            name="kind",
            field=models.CharField(
                choices=[
                    ("note", "Note"),
                    ("handed_over", "Handed Over"),
                    ("handled", "Handled"),
                    ("dismissed", "Dismissed"),
                    ("brought_back", "Brought Back"),
                ],
                default="note",
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="providerstate",
            name="provider",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE,
                primary_key=True,
                related_name="state",
                serialize=False,
                to="tasks_app.provider",
            ),
        ),
        migrations.AddIndex(
            model_name="attempt",
            index=tasks_app.db.indexes.LongTextIndex(fields=["provider_task_id"], name="attempt_provider_id"),
        ),
        migrations.AddConstraint(
            model_name="user",
            constraint=models.UniqueConstraint(
                condition=models.Q(("sso_issuer", ""), _negated=True),
                fields=("sso_issuer", "sso_subject"),
                name="one_user_per_subject",
            ),
        ),
        migrations.AddField(
            "batch",
            "owner",
            models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="batches", to="tasks_app.token"
            ),
        ),
        migrations.AddField(
            "batch",
            "provider",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batches", to="tasks_app.provider"
            ),
        ),
        migrations.AddField(
            "idempotencykey",
            "batch",
            models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            "task",
            "batch",
            models.ForeignKey(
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
                condition=models.Q(("due_at__isnull", False)), fields=["provider", "phase", "due_at"], name="task_due"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("phase", "waiting")),
                fields=["provider", "phase", "caller", "-priority", "id", "workload", "queued_at", "estimate"],
                name="task_queue",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("prioritized_at__isnull", False)),
                fields=["provider", "phase", "-prioritized_at", "id"],
                name="task_prioritized",
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("place_until__isnull", False)),
                fields=["provider", "place_until", "workload"],
                name="task_place",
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
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("dismissed_at__isnull", False)), fields=["dismissed_at"], name="task_dismissed"
            ),
        ),
        migrations.AddField(
            "batchrow",
            "batch",
            models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="rows", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            "batchrow",
            "task",
            models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks_app.task"
            ),
        ),
        migrations.AddField(
            "batchupload",
            "batch",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="uploads", to="tasks_app.batch"
            ),
        ),
        migrations.AddField(
            "charge",
            "provider",
            models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="charges",
                to="tasks_app.provider",
            ),
        ),
        migrations.AddField(
            "charge",
            "task",
            models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="charges",
                to="tasks_app.task",
            ),
        ),
        migrations.AddField(
            "daytotal",
            "provider",
            models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="day_totals",
                to="tasks_app.provider",
            ),
        ),
        migrations.AddField(
            "filelink",
            "token",
            models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks_app.token"
            ),
        ),
        migrations.CreateModel(
            name="ForwardedUpload",
            fields=[
                (
                    "upload",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="tasks_app.upload",
                    ),
                ),
                ("value", models.TextField()),
            ],
        ),
        migrations.AddField(
            "upload",
            "blob",
            models.OneToOneField(
                on_delete=django.db.models.deletion.PROTECT, related_name="upload", to="tasks_app.blob"
            ),
        ),
        migrations.AddField(
            "batchupload",
            "upload",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="batch_uses", to="tasks_app.upload"
            ),
        ),
        migrations.AddField(
            "gatewayrefusal",
            "provider",
            models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="gateway_refusals",
                to="tasks_app.provider",
            ),
        ),
        migrations.AddField(
            "gatewaysubmit",
            "provider",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="gateway_submits", to="tasks_app.provider"
            ),
        ),
        migrations.AddField(
            "inputfile",
            "task",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="input_files", to="tasks_app.task"
            ),
        ),
        migrations.AddField(
            "inputfile",
            "upload",
            models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="uses", to="tasks_app.upload"),
        ),
        migrations.AddField(
            "paste",
            "user",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            "resultfile",
            "blob",
            models.OneToOneField(
                null=True, on_delete=django.db.models.deletion.PROTECT, related_name="result_file", to="tasks_app.blob"
            ),
        ),
        migrations.AddField(
            "resultfile",
            "provider",
            models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks_app.provider"
            ),
        ),
        migrations.AddField(
            "resultfile",
            "task",
            models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="files", to="tasks_app.task"
            ),
        ),
        migrations.AddField(
            "filelink",
            "file",
            models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="links", to="tasks_app.resultfile"
            ),
        ),
        migrations.AddConstraint(
            model_name="batchrow",
            constraint=models.UniqueConstraint(fields=("batch", "number"), name="one_row_a_number"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(condition=models.Q(("batch__isnull", False)), fields=["batch"], name="charge_batch"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                fields=["day", "provider_id", "bought", "is_estimate", "model", "caller", "amount"], name="charge_sums"
            ),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(
                condition=models.Q(("task__gt", models.F("chain"))),
                fields=["chain", "task", "bought"],
                name="charge_resubmit",
            ),
        ),
        migrations.AddConstraint(
            model_name="charge",
            constraint=models.UniqueConstraint(fields=("task", "attempt"), name="one_charge_an_attempt"),
        ),
        migrations.AddIndex(
            model_name="daytotal",
            index=models.Index(fields=["payer", "day"], name="total_payer"),
        ),
        migrations.AddConstraint(
            model_name="daytotal",
            constraint=models.UniqueConstraint(fields=("provider", "day", "payer"), name="one_total_a_day"),
        ),
        migrations.AddField(
            "forwardedupload",
            "provider",
            models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tasks_app.provider"),
        ),
        migrations.AddConstraint(
            model_name="gatewayrefusal",
            constraint=models.UniqueConstraint(fields=("provider", "code"), name="one_gateway_refusal_a_code"),
        ),
        migrations.AddIndex(
            model_name="gatewaysubmit",
            index=models.Index(fields=["digest", "seen_at"], name="gateway_repeat"),
        ),
        migrations.AddIndex(
            model_name="gatewaysubmit",
            index=models.Index(fields=["provider", "task"], name="gateway_latest"),
        ),
        migrations.AddIndex(
            model_name="resultfile",
            index=models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="file_due"),
        ),
        migrations.AddIndex(
            model_name="resultfile",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["provider", "created_at"], name="file_backlog"
            ),
        ),
        migrations.AddIndex(
            model_name="resultfile",
            index=tasks_app.db.indexes.LongTextIndex(fields=["url"], name="file_url"),
        ),
        migrations.AddIndex(
            model_name="resultfile",
            index=models.Index(condition=models.Q(("blob__isnull", False)), fields=["kept_at"], name="file_kept"),
        ),
        migrations.AddConstraint(
            model_name="resultfile",
            constraint=models.UniqueConstraint(fields=("task", "attempt", "number"), name="one_file_a_number"),
        ),
        migrations.AddIndex(
            model_name="forwardedupload",
            index=tasks_app.db.indexes.LongTextIndex(fields=["value"], name="forwarded_value"),
        ),
    ]
