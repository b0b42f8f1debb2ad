"""Plainer names for tables and columns, and a column for each way in which the demo's rows differ from others."""

from django.db import migrations, models


def mark_the_demo(apps, schema_editor):
    apps.get_model("tasks_app", "Provider").objects.filter(sandboxed=True).update(managed_by="demo", muted=True)
    apps.get_model("tasks_app", "PollingProfile").objects.filter(is_demo=True).update(managed_by="demo")


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0001_initial")]

    operations = [
        migrations.RenameModel("Traffic", "ProviderState"),
        migrations.AlterModelTable("station", "tasks_app_station"),
        migrations.RenameModel("Station", "Worker"),
        migrations.RenameModel("Turn", "CallSlot"),
        migrations.RenameModel("IntakeKey", "IdempotencyKey"),
        migrations.RenameField("providerstate", "probed_at", "outage_checked_at"),
        migrations.RenameField("provider", "sealed_secret", "encrypted_secret"),
        migrations.RenameField("webhook", "sealed_secret", "encrypted_secret"),
        migrations.RenameField("webhook", "sealed_old_secret", "encrypted_old_secret"),
        migrations.RenameField("channel", "sealed_url", "encrypted_url"),
        migrations.RenameField("task", "request_digest", "account_digest"),
        migrations.RenameField("attempt", "request_digest", "account_digest"),
        migrations.RenameField("job", "failures", "tries"),
        migrations.RenameField("provider", "is_demo", "sandboxed"),
        migrations.AddField("provider", "muted", models.BooleanField(default=False)),
        migrations.AddField("provider", "managed_by", models.CharField(blank=True, max_length=32)),
        migrations.AddField("pollingprofile", "managed_by", models.CharField(blank=True, max_length=32)),
        migrations.RunPython(mark_the_demo),
        migrations.RemoveField("pollingprofile", "is_demo"),
    ]
