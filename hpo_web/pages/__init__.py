"""The HTML pages that set up, edit, show and share a study."""
