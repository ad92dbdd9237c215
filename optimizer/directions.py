"""Optimization directions, and the conversion between scores and costs."""

DIRECTIONS = ("minimize", "maximize")


def get_direction_sign(direction: str) -> int:
    """Return 1 if `direction` is "minimize" and -1 if "maximize". A score times this sign is a cost."""
    return -1 if direction == "maximize" else 1
