from django.db import migrations


class Migration(migrations.Migration):
    """`Study.task` and `Dataset.reading` gained keys with defaults, so no row changes.

    Version 0.1.0 cannot read those keys. This migration makes it refuse the database with a clear message.
    """

    dependencies = [("studies", "0001_initial")]
