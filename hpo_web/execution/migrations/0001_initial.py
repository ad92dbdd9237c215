from django.db import migrations, models

import hpo_web.core.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200, unique=True)),
                ("slots", models.PositiveIntegerField()),
                ("queues", hpo_web.core.fields.JSONField(default=list)),
                ("started", models.DateTimeField(auto_now_add=True)),
                ("seen", models.DateTimeField()),
            ],
        ),
    ]
