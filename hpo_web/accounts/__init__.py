"""Users, authentication and access control."""
