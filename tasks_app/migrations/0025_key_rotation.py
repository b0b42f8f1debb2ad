import hashlib
import json
import secrets

from django.conf import settings
from django.db import migrations, models
from django.utils.crypto import salted_hmac


def name_the_installation(apps, schema_editor):
    uid = salted_hmac("longwatch.installation", "", algorithm="sha256").hexdigest()
    apps.get_model("tasks_app", "Installation").objects.create(uid=uid)


def stamp_the_secrets(apps, schema_editor):
    """An account's digest goes by the stamp from now on, and submits in doubt must still know their account."""
    for provider in apps.get_model("tasks_app", "Provider").objects.exclude(encrypted_secret=""):
        provider.secret_stamp = secrets.token_hex(8)
        provider.save(update_fields=["secret_stamp"])
        before, after = (digest_of(provider, part) for part in (provider.encrypted_secret, provider.secret_stamp))
        without_an_id = provider.tasks.filter(status__in=["pending", "abandoned"], account_digest=before)
        without_an_id.update(account_digest=after)


def digest_of(provider, secret):
    definition = json.loads(provider.document)
    auth = {name: value for name, value in definition["auth"].items() if name != "optional"}
    hook_url = f"{settings.PUBLIC_URL}/hooks/{provider.hook_token}" if settings.PUBLIC_URL else None
    parts = [definition["base_url"], auth, secret, hook_url]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0024_stopped_webhooks")]

    operations = [
        migrations.CreateModel(
            "Installation",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("uid", models.CharField(max_length=64)),
                ("retired_keys", models.JSONField(default=list)),
            ],
        ),
        migrations.AddField("provider", "secret_stamp", models.CharField(blank=True, max_length=16)),
        migrations.RunPython(name_the_installation),
        migrations.RunPython(stamp_the_secrets),
    ]
