"""The `neural` workflow: a search over networks and their training, which ends in a deep ensemble.

`workflow`, `space`, `blueprint` and `sizing` are used in planning, so they never import PyTorch.
"""
