"""Each version of a provider gets its origin. 0.1.0 recorded none, so it is told from the content."""

import json

from django.db import migrations, models

from tasks_app.providers.definition import Definition
from tasks_app.providers.presets.origins import stored_form
from tasks_app.providers.presets.recognising import origin_after, released_presets


def recognise_presets(apps, schema_editor):
    for provider in apps.get_model("tasks_app", "Provider").objects.filter(managed_by=""):
        bodies = {json.loads(sample.document).get("body") for sample in provider.samples.all()}
        origin = None
        for version in provider.versions.order_by("number"):
            try:
                definition = Definition.model_validate_json(version.document)
            except ValueError:
                continue  # one that cannot be read must not stop the upgrade
            origin = origin_after(origin, definition, bodies, released_presets().values())
            provider.versions.filter(pk=version.pk).update(origin=stored_form(origin))


class Migration(migrations.Migration):
    dependencies = [("tasks_app", "0012_awaiting_error")]

    operations = [
        migrations.RemoveField("provider", "preset"),
        migrations.AddField("providerversion", "origin", models.TextField(blank=True)),
        migrations.RunPython(recognise_presets),
    ]
