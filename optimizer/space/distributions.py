"""Conversion of scikit-learn's `param_distributions` to a search space over indices and quantiles."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from optimizer.errors import InputError
from optimizer.space import Params, Space
from optimizer.space.parameters import is_number, to_python_scalar

BRANCH_PARAMETER = "branch"
OPEN_TAIL_PROBABILITY = 1e-3  # the probability mass that is truncated from an unbounded tail
EMPIRICAL_SAMPLE_SIZE = 1000  # the size of the sample that represents a distribution without usable quantiles
MAX_SAMPLED_CHOICES = 256

Decoder = Callable[[Any], Any]


def convert_distributions(
    param_distributions: Any, rng: np.random.RandomState
) -> tuple[Space, Callable[[Params], dict[str, Any]]]:
    """Convert `param_distributions`, in any form that `SearchCV` accepts, to a search space.

    Args:
        param_distributions: A dict of distributions and lists, a list of such dicts, or a `Space` or its
            JSON form.
        rng: The generator that samples the distributions that have no usable quantile function.

    Returns:
        The space, and a function that converts one of its configurations to estimator parameters.

    Raises:
        InputError: If `param_distributions` has none of these forms.
    """
    if isinstance(param_distributions, Space):
        return param_distributions, dict
    if (
        isinstance(param_distributions, Mapping)
        and param_distributions
        and all(isinstance(value, Mapping) for value in param_distributions.values())
    ):
        return Space.from_dict(param_distributions), dict
    branches = (
        list(param_distributions) if isinstance(param_distributions, list | tuple) else [param_distributions]
    )
    if not branches or not all(isinstance(branch, Mapping) for branch in branches):
        raise InputError("param_distributions", "Expected a dict of distributions, or a list of such dicts.")
    spec: dict[str, Any] = {}
    if len(branches) > 1 or not branches[0]:
        spec[BRANCH_PARAMETER] = {"type": "categorical", "choices": list(range(len(branches)))}
    decoders: dict[str, tuple[str, Decoder]] = {}
    for index, branch in enumerate(branches):
        for name in sorted(branch):
            key = f"{index} {name}"
            spec[key], decoder = _convert_parameter(name, branch[name], rng)
            if BRANCH_PARAMETER in spec:
                spec[key] |= {"when": {BRANCH_PARAMETER: [index]}}
            decoders[key] = name, decoder

    def decode(params: Params) -> dict[str, Any]:
        return {name: decoder(params[key]) for key, (name, decoder) in decoders.items() if key in params}

    return Space.from_dict(spec), decode


def _convert_parameter(
    name: str, distribution: Any, rng: np.random.RandomState
) -> tuple[dict[str, Any], Decoder]:
    if isinstance(distribution, Mapping):
        return Space.from_dict({name: distribution}).to_dict()[name], to_python_scalar
    if hasattr(distribution, "rvs"):
        return _convert_distribution(distribution, rng)
    if (
        isinstance(distribution, str)
        or not isinstance(distribution, Iterable)
        or not (values := list(distribution))
    ):
        raise InputError("param_distributions", f"{name} needs a distribution or a list of values.")
    if all(is_number(to_python_scalar(value)) for value in values):
        # Deduplicate by value and type, since 1 and 1.0 can differ in meaning.
        values = list({(value, type(value)): value for value in values}.values())
    return _convert_values(values)


def _convert_values(values: list[Any]) -> tuple[dict[str, Any], Decoder]:
    """Return the spec and decoder of a parameter that indexes `values`, sorted if they are numbers."""
    if all(is_number(to_python_scalar(value)) for value in values):
        return {"type": "int", "low": 0, "high": len(values) - 1}, sorted(values).__getitem__
    return {"type": "categorical", "choices": list(range(len(values)))}, values.__getitem__


def _convert_distribution(distribution: Any, rng: np.random.RandomState) -> tuple[dict[str, Any], Decoder]:
    """Return the spec and decoder of a parameter over quantiles, which preserves the distribution's scale."""
    if not (hasattr(distribution, "ppf") and hasattr(distribution, "support")):
        samples = [distribution.rvs(random_state=rng) for _ in range(EMPIRICAL_SAMPLE_SIZE)]
        return _convert_values(
            samples if is_number(to_python_scalar(samples[0])) else samples[:MAX_SAMPLED_CHOICES]
        )
    with np.errstate(invalid="ignore"):
        low, high = distribution.support()  # NaN if the scale is 0, where every draw equals `loc`
    if getattr(getattr(distribution, "dist", None), "name", None) == "randint" and low <= high:
        return {"type": "int", "low": int(low), "high": int(high)}, int
    if hasattr(distribution, "pmf") or not low < high:
        # Empirical quantiles: SciPy's `ppf` sums the whole tail of a distribution such as zipf.
        return _convert_values(distribution.rvs(size=EMPIRICAL_SAMPLE_SIZE, random_state=rng).tolist())
    # Exclude the bounds: they have zero probability, and estimators reject many of them, such as C=0.
    lower_tail, upper_tail = (1e-6 if np.isfinite(bound) else OPEN_TAIL_PROBABILITY for bound in (low, high))
    spec = {"type": "float", "low": lower_tail, "high": 1 - upper_tail}
    return spec, lambda quantile: float(distribution.ppf(quantile))
