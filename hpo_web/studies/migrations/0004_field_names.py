from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("studies", "0003_configuration_keys")]
    operations = [
        migrations.RenameField("study", "edition", "config_version"),
        migrations.RenameField("study", "obstacle", "blocking_error"),
        migrations.RenameField("study", "clock", "last_tick_at"),
        migrations.RenameField("study", "conclusion_attempt", "finalization_attempt"),
        migrations.RenameField("study", "conclusion_lease", "finalization_lease"),
        migrations.RenameField("study", "conclusion_worker", "finalization_worker"),
        migrations.RenameField("trial", "losses", "lease_expiry_count"),
        migrations.RenameField("attachment", "stored", "stored_file"),
        migrations.RenameField("source", "place", "index"),
        migrations.AlterModelOptions("source", {"ordering": ["index"]}),
    ]
