import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import hpo_web.core.fields
import hpo_web.core.storage


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Dataset",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=255)),
                ("sample", models.CharField(blank=True, max_length=50)),
                ("original", hpo_web.core.storage.StoredFile(max_length=100)),
                ("table", hpo_web.core.storage.StoredFile(max_length=100)),
                ("rows", models.PositiveBigIntegerField()),
                ("columns", hpo_web.core.fields.JSONField()),
                ("overrides", hpo_web.core.fields.JSONField(default=dict)),
                ("reading", hpo_web.core.fields.JSONField()),
                ("notices", hpo_web.core.fields.JSONField()),
                ("sheets", hpo_web.core.fields.JSONField()),
                ("preview", hpo_web.core.fields.JSONField()),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="accounts.project"
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
