"""Search spaces as text and as editor drafts."""
