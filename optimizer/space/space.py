"""The search space, and conversions between the two forms of a configuration.

`params` is the form that users see: a dict of the active parameters. A `point` is the form that samplers
see: a row in the unit cube, with one column per parameter in the order of the space, and NaN where
inactive.
"""

import copy
import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from optimizer.errors import InputError
from optimizer.space import parsing
from optimizer.space.conditions import Clause, Constraint, are_clauses_satisfied
from optimizer.space.parameters import Parameter, Value, is_full_fraction, to_python_scalar
from optimizer.space.unit_transform import UnitTransform

Params = dict[str, Value]


def compute_configuration_key(params: Mapping[str, Value]) -> str:
    """Return a hash of `params` that is independent of key order and of a round trip through a database."""
    items = sorted((name, _canonicalize_value(value)) for name, value in params.items())
    return hashlib.blake2b(json.dumps(items).encode(), digest_size=16).hexdigest()


def _canonicalize_value(value: Value) -> Value:
    if is_full_fraction(value):
        return value
    # Convert via the decimal digits, as a database's JSON type does: int(1e23) is not 10**23.
    return int(Decimal(str(value))) if isinstance(value, float) and value.is_integer() else value


def _copy_as_json(spec: Any) -> Any:
    if isinstance(spec, Mapping):
        return {key: _copy_as_json(value) for key, value in spec.items()}
    if isinstance(spec, list | tuple):
        return [_copy_as_json(value) for value in spec]
    return to_python_scalar(spec)


def _encode_or_nan(params: Mapping[str, Any], parameter: Parameter) -> float:
    try:
        return parameter.encode_value(params[parameter.name]) if parameter.name in params else np.nan
    except ValueError:
        return np.nan


@contextmanager
def _reraise_as_input_error(field: str, prefix: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(field, f"{prefix}: {error}.") from None


class Space:
    """A search space: hyperparameters, the conditions that activate them, and constraints between them.

    `len(space)` is the number of hyperparameters.

    Args:
        spec: A mapping from each hyperparameter's name to its description. The `type` is `float` or `int`,
            with inclusive `low` and `high` and optional `log` and `step`, or `ordinal` or `categorical`,
            with `choices`. Every type accepts a `default`, and a `when` that maps each parent to a list of
            values or to `min` and `max`.
        constraints: Constraints between hyperparameters, each a mapping with the key `forbid`, `sum` or
            `product`. No configuration that violates one is suggested.

    Raises:
        InputError: If `spec` or `constraints` is invalid. The message names the hyperparameter or constraint.

    Example:
        space = Space.from_dict(
            {
                "kernel": {"type": "categorical", "choices": ["linear", "rbf"]},
                "C": {"type": "float", "low": 0.01, "high": 100, "log": True},
                "gamma": {"type": "float", "low": 1e-4, "high": 1, "when": {"kernel": ["rbf"]}},
            },
            constraints=[{"product": {"C": 1, "gamma": 1}, "max": 10}],
        )
    """

    def __init__(self, spec: Mapping[str, Any], constraints: Sequence[Mapping[str, Any]] = ()) -> None:
        if not isinstance(spec, Mapping) or not spec:
            raise InputError("space", "A search space must be a mapping with at least one hyperparameter.")
        if len(spec) > parsing.MAX_PARAMETERS:
            raise InputError(
                "space", f"A search space can have at most {parsing.MAX_PARAMETERS:,} hyperparameters."
            )
        if not isinstance(constraints, list | tuple) or len(constraints) > parsing.MAX_CONSTRAINTS:
            raise InputError(
                "constraints", f"Expected a list of at most {parsing.MAX_CONSTRAINTS:,} constraints."
            )

        parameters_by_name: dict[str, tuple[int, Parameter]] = {}
        self.defaults: Params = {}
        for column, (name, parameter_spec) in enumerate(spec.items()):
            with _reraise_as_input_error("space", name):
                parameters_by_name[name] = column, parsing.parse_parameter(name, parameter_spec)
        self.names = tuple(parameters_by_name)
        self.parameters = tuple(parameter for _, parameter in parameters_by_name.values())
        self.conditions: list[tuple[Clause, ...]] = []
        for parameter in self.parameters:
            parameter_spec = spec[parameter.name]
            with _reraise_as_input_error("space", parameter.name):
                self.conditions.append(
                    parsing.parse_clauses(parameter_spec.get("when") or {}, parameters_by_name)
                )
            if "default" in parameter_spec:
                with _reraise_as_input_error("space", f"The default of {parameter.name}"):
                    number = parameter.encode_value(to_python_scalar(parameter_spec["default"]))
                self.defaults[parameter.name] = (
                    parameter.decode_number(number) if parameter.cardinality else float(number)
                )
        self.topological_order = self._sort_topologically()
        self._unit_transform = UnitTransform.stack(
            [parameter.unit_transform for parameter in self.parameters]
        )
        # The mean width of one value's cell in the unit interval; zero for a continuous parameter.
        self.cell_widths = np.array([1 / (parameter.cardinality or np.inf) for parameter in self.parameters])
        # Columns that share a condition are grouped, so it is evaluated once. Parents precede children.
        self._columns_by_condition: dict[tuple[Clause, ...], list[int]] = {}
        for column in self.topological_order:
            if clauses := self.conditions[column]:
                self._columns_by_condition.setdefault(clauses, []).append(column)
        self.constraints: list[Constraint] = []
        for constraint_number, constraint in enumerate(constraints, 1):
            with _reraise_as_input_error("constraints", f"Constraint {constraint_number}"):
                self.constraints.append(parsing.parse_constraint(constraint, parameters_by_name))
        self._spec = _copy_as_json(spec)
        self._constraint_specs = _copy_as_json(constraints)

    @classmethod
    def from_dict(cls, spec: Mapping[str, Any], constraints: Sequence[Mapping[str, Any]] = ()) -> "Space":
        """Create a space from its JSON form. This is equivalent to calling the constructor.

        Args:
            spec: The description of each hyperparameter, by name.
            constraints: The constraints between hyperparameters.

        Returns:
            The space. Later changes to the arguments do not affect it.

        Raises:
            InputError: If `spec` or `constraints` is invalid.
        """
        return cls(spec, constraints)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the `spec` that the space was created from, as plain JSON."""
        return copy.deepcopy(self._spec)

    def constraints_to_list(self) -> list[Any]:
        """Return a copy of the `constraints` that the space was created from, as plain JSON."""
        return copy.deepcopy(self._constraint_specs)

    def _sort_topologically(self) -> tuple[int, ...]:
        parents = {
            column: [clause.column for clause in clauses] for column, clauses in enumerate(self.conditions)
        }
        try:
            return tuple(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = " → ".join(self.names[column] for column in error.args[1])
            raise InputError("space", f"The conditions form a cycle: {cycle}.") from None

    def __len__(self) -> int:
        return len(self.parameters)

    def unnormalize(self, points: np.ndarray) -> np.ndarray:
        """Convert points to numbers: numeric values and choice indices, with NaN for inactive parameters.

        A parameter that is active but NaN in `points` takes the middle of its range.
        """
        numbers = self._unit_transform.unnormalize(np.where(np.isnan(points), 0.5, points.clip(0, 1)))
        for clauses, columns in self._columns_by_condition.items():
            is_active = are_clauses_satisfied(clauses, numbers)
            numbers[:, columns] = np.where(is_active[:, None], numbers[:, columns], np.nan)
        return numbers

    def normalize(self, numbers: np.ndarray) -> np.ndarray:
        """Convert numbers to points. Both have the shape (configurations, parameters)."""
        return self._unit_transform.normalize(numbers)

    def project_points(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest valid points: clipped to the bounds, rounded to steps and NaN where inactive."""
        return self.normalize(self.unnormalize(points))

    def satisfies_constraints(self, points: np.ndarray) -> np.ndarray:
        """Return a mask of the `points` that satisfy every constraint."""
        if not self.constraints:
            return np.ones(len(points), dtype=bool)
        return self._evaluate_constraints(self.unnormalize(points))

    def _evaluate_constraints(self, numbers: np.ndarray) -> np.ndarray:
        is_allowed = np.ones(len(numbers), dtype=bool)
        for constraint in self.constraints:
            is_allowed &= constraint.is_satisfied(numbers)
        return is_allowed

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw `count` uniform points with `rng`, and return only those that satisfy the constraints."""
        numbers = self.unnormalize(rng.random((count, len(self))))
        return self.normalize(numbers[self._evaluate_constraints(numbers)])

    def decode(self, point: np.ndarray) -> Params:
        """Convert one point to the values of its active parameters."""
        pairs = zip(self.parameters, self.unnormalize(point[None])[0].tolist(), strict=True)
        return {
            parameter.name: parameter.decode_number(number)
            for parameter, number in pairs
            if not math.isnan(number)
        }

    def encode(self, configurations: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """Convert configurations to points, with shape (configurations, parameters).

        The configurations may come from another version of the space: a missing or invalid value becomes
        NaN, and an unknown name is ignored.
        """
        numbers = (
            _encode_or_nan(params, parameter) for params in configurations for parameter in self.parameters
        )
        return self.normalize(np.fromiter(numbers, float).reshape(len(configurations), len(self)))

    def default_params(self) -> Params:
        """Return the default configuration.

        Returns:
            Each active hyperparameter's `default`, or the middle of its range if it has none. The
            configuration may violate a constraint.
        """
        params = self.decode(self.encode([self.defaults])[0])
        return {name: self.defaults.get(name, value) for name, value in params.items()}

    def check(self, params: Any) -> Params:
        """Validate a configuration and normalize its values.

        Args:
            params: A value for each active hyperparameter, and for no others.

        Returns:
            A new dict with the same values as plain Python scalars, in the order of the space.

        Raises:
            InputError: If a name is unknown or inactive, a value is missing or invalid, or the
                configuration violates a constraint.
        """
        if not isinstance(params, Mapping):
            raise InputError("params", "A configuration must map hyperparameter names to values.")
        if unknown_names := [name for name in params if name not in self._spec]:
            raise InputError("params", f"The space has no hyperparameter named {unknown_names[0]!r}.")
        numbers = np.full((1, len(self)), np.nan)
        for column in self.topological_order:
            parameter, clauses = self.parameters[column], self.conditions[column]
            try:
                if clauses and not are_clauses_satisfied(clauses, numbers)[0]:
                    if parameter.name in params:
                        raise ValueError("its condition does not hold, so it must be omitted")
                elif parameter.name not in params:
                    raise ValueError("it is active, so it needs a value")
                else:
                    numbers[0, column] = parameter.encode_value(to_python_scalar(params[parameter.name]))
            except ValueError as error:
                raise InputError("params", f"{parameter.name}: {error}.") from None
        if self.constraints and not self._evaluate_constraints(numbers)[0]:
            raise InputError("params", "The configuration violates a constraint of the space.")
        pairs = zip(self.parameters, numbers[0].tolist(), strict=True)
        return {
            parameter.name: parameter.decode_number(number) if parameter.cardinality else number
            for parameter, number in pairs
            if not math.isnan(number)
        }

    def enumerate_points(self, max_points: int) -> np.ndarray | None:
        """Return every valid point, or None if the space is continuous or too large for `max_points`."""
        numbers = np.full((1, len(self)), np.nan)
        for column in self.topological_order:
            parameter, clauses = self.parameters[column], self.conditions[column]
            is_active = (
                are_clauses_satisfied(clauses, numbers) if clauses else np.ones(len(numbers), dtype=bool)
            )
            if not is_active.any():
                continue
            if parameter.cardinality is None or int(is_active.sum()) * parameter.cardinality > max_points:
                return None
            expanded = np.repeat(numbers[is_active], parameter.cardinality, axis=0)
            expanded[:, column] = np.tile(parameter.enumerate_levels(), is_active.sum())
            numbers = np.vstack([numbers[~is_active], expanded])
            numbers = numbers[self._evaluate_constraints(numbers)]
        return self.normalize(numbers)
