"""A workflow that the server's own workers run.

PYTHONPATH=examples HPO_WEB_WORKFLOWS=plugin hpo-web serve
"""

from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from hpo_web.compute.plugins import Plugin
from optimizer.evaluation import Evaluation, Run


def evaluate(run: Run) -> Evaluation:
    scores = cross_val_score(make_pipeline(StandardScaler(), SVC(**run.params)), *load_wine(return_X_y=True))
    return Evaluation(scores.mean(), folds=tuple(scores))


wine_svm = Plugin(
    name="wine-svm",
    summary="A support vector machine on the wine data.",
    space={
        "C": {"type": "float", "low": 0.01, "high": 1000, "log": True, "default": 1},
        "gamma": {"type": "float", "low": 0.0001, "high": 1, "log": True, "default": 0.077},
    },
    objective=evaluate,
    metric="accuracy",
    direction="maximize",
)
