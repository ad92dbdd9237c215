"""Recomputes the keys of trials with a parameter of 1.0, which version 0.1 hashed as the integer 1."""

from typing import Any

from django.db import migrations

from optimizer.space import compute_configuration_key


def update_keys(apps: Any, schema_editor: Any) -> None:
    model = apps.get_model("studies", "Trial")
    trials = model.objects.using(schema_editor.connection.alias)  # a backup is migrated under another alias
    changed_trials = [
        model(pk=pk, key=compute_configuration_key(params))
        for pk, params in trials.values_list("pk", "params").iterator()
        if any(isinstance(value, float) and value == 1 for value in params.values())
    ]
    trials.bulk_update(changed_trials, ["key"], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_task_decisions")]
    operations = [migrations.RunPython(update_keys, migrations.RunPython.noop)]
