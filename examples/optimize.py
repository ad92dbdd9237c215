"""Tune a function with the Python client.

hpo-web serve
python examples/optimize.py
"""

from hpo_web.client import Trial, connect

SPACE = {
    "x": {"type": "float", "low": -5, "high": 5},
    "power": {"type": "int", "low": 1, "high": 4},
}


def objective(trial: Trial) -> float:
    return abs(trial.params["x"] - 1) ** trial.params["power"] + trial.params["power"] / 10


study = connect().study("A first function", SPACE, direction="minimize", trials=15)
print(study.optimize(objective))
