"""Small generated tables."""

import numpy as np
import pandas as pd


def make_customers(rows=240, seed=0):
    """Return a binary classification table with a categorical column, missing values and an id."""
    rng = np.random.default_rng(seed)
    tenure, plan = rng.uniform(0, 60, rows).round(1), rng.choice(["basic", "plus", "pro"], rows)
    fee = rng.normal(50, 10, rows).round(2)
    risk = 2 - tenure / 15 + (plan == "basic") + rng.normal(0, 0.7, rows)
    return pd.DataFrame(
        {
            "customer_id": [f"C{number:05}" for number in rng.permutation(rows)],
            "tenure": tenure,
            "plan": plan,
            "fee": np.where(rng.random(rows) < 0.1, np.nan, fee),
            "churn": np.where(risk > 0.4, "yes", "no"),
        }
    )


def to_csv_bytes(frame):
    return frame.to_csv(index=False).encode()
