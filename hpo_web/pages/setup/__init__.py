"""The pages that create a study or a job."""
