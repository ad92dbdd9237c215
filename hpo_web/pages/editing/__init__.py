"""The pages that change a study or enter its results, and those of saved spaces."""
