"""Pages for projects, invitations, sharing and user administration."""
