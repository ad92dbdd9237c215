"""Train a classifier epoch by epoch, so that unpromising trials are discarded early (pruned).

python examples/ask_and_tell.py
"""

from sklearn.datasets import load_wine
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from hpo_web.client import Finished, connect

EPOCHS = 10
SPACE = {
    "alpha": {"type": "float", "low": 1e-5, "high": 10, "log": True},
    "penalty": {"type": "categorical", "choices": ["l2", "l1", "elasticnet"]},
    "l1_ratio": {"type": "float", "low": 0, "high": 1, "when": {"penalty": ["elasticnet"]}},
}

x, y = load_wine(return_X_y=True)
x_train, x_holdout, y_train, y_holdout = train_test_split(x, y, test_size=0.5, stratify=y, random_state=0)
scaler = StandardScaler().fit(x_train)
x_train, x_holdout = scaler.transform(x_train), scaler.transform(x_holdout)
x_valid, x_test, y_valid, y_test = train_test_split(x_holdout, y_holdout, test_size=0.5, random_state=0)

study = connect().study("Wine", SPACE, metric="accuracy", direction="maximize", trials=12, max_steps=EPOCHS)
while True:
    try:
        trial = study.ask()
    except Finished:
        break
    model = SGDClassifier(**trial.params, random_state=trial.replicate)
    for epoch in range(1, EPOCHS + 1):
        accuracy = model.partial_fit(x_train, y_train, classes=[0, 1, 2]).score(x_valid, y_valid)
        trial.log(f"epoch {epoch}: accuracy {accuracy:.3f}")
        if trial.report(epoch, accuracy):
            break
    study.tell(trial, accuracy, test_value=model.score(x_test, y_test), weights=(model.coef_ != 0).sum())
print(study.best())
