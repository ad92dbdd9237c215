from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("execution", "0001_initial")]
    operations = [migrations.RenameField("worker", "seen", "last_heartbeat_at")]
