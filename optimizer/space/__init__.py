"""Search spaces: hyperparameters, the conditions that activate them, and the constraints between them."""

from optimizer.space.parameters import Categorical, Choice, Float, Integer, Ordinal, Parameter, Value
from optimizer.space.space import Params, Space, compute_configuration_key

__all__ = [
    "Categorical",
    "Choice",
    "Float",
    "Integer",
    "Ordinal",
    "Parameter",
    "Params",
    "Space",
    "Value",
    "compute_configuration_key",
]
