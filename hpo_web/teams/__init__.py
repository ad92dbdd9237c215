"""The models and services of projects, invitations and read-only share links."""
