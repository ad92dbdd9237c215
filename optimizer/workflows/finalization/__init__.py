"""The finalization of a study: ensemble selection, the final model and its report."""
