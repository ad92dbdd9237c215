"""A conditional search space, and synthetic results for it in the API's format."""

import math

import numpy as np

CONDITIONAL_SPACE = {
    "model": {"type": "categorical", "choices": ["svm", "mlp"]},
    "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True},
    "C": {"type": "float", "low": 0.01, "high": 1000, "log": True, "when": {"model": ["svm"]}},
    "layers": {"type": "int", "low": 1, "high": 4, "when": {"model": ["mlp"]}},
    "dropout": {"type": "float", "low": 0, "high": 0.5},
}


def make_conditional_results(count, seed=0):
    rng, results = np.random.default_rng(seed), []
    for _ in range(count):
        params = {"model": "svm", "rate": 10 ** rng.uniform(-4, 0), "dropout": rng.uniform(0, 0.5)}
        if rng.random() < 0.5:
            params["C"] = 10 ** rng.uniform(-2, 3)
        else:
            params |= {"model": "mlp", "layers": int(rng.integers(1, 5))}
        loss = 0.2 + 0.05 * (math.log10(params["rate"]) + 2.5) ** 2 + 0.1 * (params["model"] == "svm")
        value, test_value = loss + rng.normal(0, 0.01, 2)
        results.append(
            {"params": params, "value": value, "test_value": test_value, "seconds": rng.uniform(1, 3)}
        )
    return results
