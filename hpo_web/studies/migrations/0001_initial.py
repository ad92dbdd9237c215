import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import hpo_web.core.fields
import hpo_web.core.storage


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
        ("datasets", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
            ],
        ),
        migrations.CreateModel(
            name="Study",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("name", models.CharField(max_length=200)),
                ("notes", models.TextField(blank=True)),
                ("tags", hpo_web.core.fields.JSONField(default=list)),
                ("archived", models.BooleanField(default=False)),
                (
                    "runner",
                    models.CharField(
                        choices=[("workers", "Workers"), ("caller", "External"), ("hand", "Manual")],
                        max_length=10,
                    ),
                ),
                ("objectives", hpo_web.core.fields.JSONField()),
                ("limits", hpo_web.core.fields.JSONField(default=list)),
                ("search", hpo_web.core.fields.JSONField()),
                ("space_version", models.PositiveIntegerField(default=1)),
                ("baseline", models.PositiveIntegerField(null=True)),
                ("task", hpo_web.core.fields.JSONField(null=True)),
                ("split", hpo_web.core.storage.StoredFile(blank=True, max_length=100)),
                ("plan_notes", hpo_web.core.fields.JSONField(default=list)),
                ("plugin", models.CharField(blank=True, max_length=100)),
                ("queue", models.CharField(default="default", max_length=50)),
                ("budget_trials", models.PositiveIntegerField(null=True)),
                ("budget_seconds", models.FloatField(null=True)),
                ("trial_seconds", models.FloatField(null=True)),
                ("parallel", models.PositiveIntegerField(null=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("finishing", "Finishing"),
                            ("finished", "Finished"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=10,
                    ),
                ),
                ("reason", models.TextField(blank=True)),
                ("obstacle", models.TextField(blank=True)),
                ("revision", models.PositiveBigIntegerField(default=0)),
                ("results_revision", models.PositiveBigIntegerField(default=0)),
                ("edition", models.PositiveIntegerField(default=0)),
                ("next_number", models.PositiveIntegerField(default=0)),
                ("queued", models.PositiveIntegerField(default=0)),
                ("running", models.PositiveIntegerField(default=0)),
                ("complete", models.PositiveIntegerField(default=0)),
                ("discarded", models.PositiveIntegerField(default=0)),
                ("failed", models.PositiveIntegerField(default=0)),
                ("cancelled", models.PositiveIntegerField(default=0)),
                ("failure_streak", models.PositiveIntegerField(default=0)),
                ("seconds_spent", models.FloatField(default=0)),
                ("seconds_reserved", models.FloatField(default=0)),
                ("clock", models.DateTimeField(null=True)),
                ("conclusion_attempt", models.PositiveIntegerField(default=0)),
                ("conclusion_lease", models.DateTimeField(null=True)),
                ("conclusion_worker", models.CharField(blank=True, max_length=200)),
                ("report", hpo_web.core.fields.JSONField(null=True)),
                ("model", hpo_web.core.storage.StoredFile(blank=True, max_length=100)),
                (
                    "dataset",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="studies",
                        to="datasets.dataset",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="studies",
                        to="studies.job",
                    ),
                ),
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
                (
                    "test_dataset",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tested_studies",
                        to="datasets.dataset",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "studies",
            },
        ),
        migrations.CreateModel(
            name="Source",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("place", models.PositiveIntegerField()),
                ("results", hpo_web.core.fields.JSONField(null=True)),
                (
                    "origin",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="studies.study",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sources",
                        to="studies.study",
                    ),
                ),
            ],
            options={
                "ordering": ["place"],
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("complete", "Complete"),
                            ("discarded", "Discarded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("revision", models.PositiveBigIntegerField()),
                ("params", hpo_web.core.fields.JSONField()),
                ("key", models.CharField(max_length=32)),
                ("replicate", models.PositiveIntegerField(default=0)),
                ("continues", models.PositiveIntegerField(null=True)),
                ("space_version", models.PositiveIntegerField()),
                ("memo", hpo_web.core.fields.JSONField(null=True)),
                ("requested", models.BooleanField(default=False)),
                ("value", models.FloatField(null=True)),
                ("other_values", hpo_web.core.fields.JSONField(default=list)),
                ("cost", models.FloatField(null=True)),
                ("test_value", models.FloatField(null=True)),
                ("train_value", models.FloatField(null=True)),
                ("noise", models.FloatField(null=True)),
                ("folds", hpo_web.core.fields.JSONField(default=list)),
                ("violations", hpo_web.core.fields.JSONField(default=list)),
                ("metrics", hpo_web.core.fields.JSONField(default=dict)),
                ("curve", hpo_web.core.fields.JSONField(default=list)),
                ("excluded", models.TextField(blank=True)),
                ("error", models.TextField(blank=True)),
                ("worker", models.CharField(blank=True, max_length=200)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("losses", models.PositiveIntegerField(default=0)),
                ("lease", models.DateTimeField(null=True)),
                ("request_id", models.CharField(blank=True, max_length=200)),
                ("started", models.DateTimeField(null=True)),
                ("finished", models.DateTimeField(null=True)),
                ("seconds", models.FloatField(null=True)),
                ("elapsed", models.FloatField(null=True)),
                ("log", models.TextField(blank=True)),
                (
                    "study",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trials",
                        to="studies.study",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Attachment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=255)),
                ("stored", hpo_web.core.storage.StoredFile(max_length=100)),
                ("size", models.PositiveBigIntegerField()),
                (
                    "trial",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="attachments",
                        to="studies.trial",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="SavedSpace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("created", models.DateTimeField(auto_now_add=True)),
                ("parameters", hpo_web.core.fields.JSONField()),
                ("constraints", hpo_web.core.fields.JSONField()),
                ("name", models.CharField(max_length=200)),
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
                "constraints": [
                    models.UniqueConstraint(fields=("owner", "name"), name="one_saved_space_per_name")
                ],
            },
        ),
        migrations.CreateModel(
            name="SearchSpace",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("parameters", hpo_web.core.fields.JSONField()),
                ("constraints", hpo_web.core.fields.JSONField()),
                ("version", models.PositiveIntegerField()),
                ("created", models.DateTimeField(auto_now_add=True)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="spaces", to="studies.study"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("study", "version"), name="one_space_per_version")
                ],
            },
        ),
        migrations.CreateModel(
            name="TrialArrays",
            fields=[
                (
                    "trial",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="arrays",
                        serialize=False,
                        to="studies.trial",
                    ),
                ),
                ("data", models.BinaryField()),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="arrays", to="studies.study"
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(fields=["study", "revision", "number"], name="trial_changes"),
        ),
        migrations.AddIndex(
            model_name="trial", index=models.Index(fields=["study", "state", "number"], name="trial_states")
        ),
        migrations.AddIndex(
            model_name="trial", index=models.Index(fields=["study", "cost", "number"], name="trial_ranking")
        ),
        migrations.AddIndex(
            model_name="trial", index=models.Index(fields=["study", "request_id"], name="trial_requests")
        ),
        migrations.AddIndex(
            model_name="trial", index=models.Index(fields=["study", "replicate"], name="trial_repeats")
        ),
        migrations.AddIndex(
            model_name="trial",
            index=models.Index(
                condition=models.Q(("lease__isnull", False)), fields=["lease"], name="trial_leases"
            ),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(fields=("study", "number"), name="one_trial_per_number"),
        ),
        migrations.AddConstraint(
            model_name="trial",
            constraint=models.UniqueConstraint(
                fields=("study", "key", "replicate"), name="no_accidental_repeat"
            ),
        ),
        migrations.AddConstraint(
            model_name="attachment",
            constraint=models.UniqueConstraint(fields=("trial", "name"), name="one_attachment_per_name"),
        ),
    ]
