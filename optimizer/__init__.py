"""Hyperparameter optimization and learning workflows, as a library that needs no server."""

from importlib import import_module
from typing import TYPE_CHECKING

from optimizer.errors import InputError, SpaceExhausted

__all__ = ["InputError", "Optimizer", "PastStudy", "SearchCV", "Space", "SpaceExhausted", "State", "Trial"]

if TYPE_CHECKING:
    from optimizer.search import Optimizer
    from optimizer.search_cv import SearchCV
    from optimizer.space import Space
    from optimizer.transfer.past_study import PastStudy
    from optimizer.trials import State, Trial
else:
    _MODULES_BY_NAME = {
        "Optimizer": "search",
        "PastStudy": "transfer.past_study",
        "SearchCV": "search_cv",
        "Space": "space",
        "State": "trials",
        "Trial": "trials",
    }

    def __getattr__(name: str) -> type:
        """Import a public class on first use, so that reading the catalog does not import NumPy."""
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'optimizer' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"optimizer.{_MODULES_BY_NAME[name]}"), name)
        return globals()[name]
