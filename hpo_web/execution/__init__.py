"""Celery workers: the slots that run trials, the lease reaper, and the embedded broker."""
