"""The workflows, metrics and validation schemes for training models on a dataset."""

from dataclasses import dataclass
from typing import cast

from optimizer.catalog.entries import Catalog, CatalogEntry

TASK_TYPES = ("classification", "regression")
RESOURCE_METRICS = {  # recorded for every trial; each can be minimized as an objective or have a limit
    "fit_seconds": "Fit time (s)",
    "predict_seconds": "Prediction time (s per 1,000 rows)",
    "model_bytes": "Model size (bytes)",
}
RESOURCE_LIMIT_LABELS = RESOURCE_METRICS | {"parameters": "Network parameter count"}
DEFAULT_IMAGE_WORKFLOW = "neural"  # the workflow that "auto" selects for images


@dataclass(frozen=True)
class WorkflowEntry(CatalogEntry):
    """A workflow, with the properties that shared code needs without importing its implementation."""

    supports_images: bool = False
    predicts_uncertainty: bool = False  # `predict_table` adds aleatoric and epistemic uncertainty
    limit_names: tuple[str, ...] = tuple(RESOURCE_METRICS)  # the keys of `RESOURCE_LIMIT_LABELS` it accepts
    max_stored_trials: int | None = None  # if set, only this many best trials keep their large arrays
    step_label: str | None = None  # the x-axis label of its learning curves, if not folds or steps
    finalization_summary: str = (
        "the best model or an ensemble is refitted on the training and validation rows"
    )


class WorkflowCatalog(Catalog):
    """A catalog of `WorkflowEntry` objects."""

    def __getitem__(self, name: str) -> WorkflowEntry:
        return cast(WorkflowEntry, super().__getitem__(name))


def _create_family_entry(
    name: str, label: str, summary: str, class_path: str, required_module: str | None = None
) -> WorkflowEntry:
    return WorkflowEntry(
        name, label, summary, f"optimizer.workflows.families.{class_path}", required_module=required_module
    )


WORKFLOWS = WorkflowCatalog(
    "workflow",
    WorkflowEntry(
        "auto",
        "Automatic",
        "Searches every model family that suits the dataset.",
        "optimizer.workflows.pipelines.workflow:PipelineWorkflow",
    ),
    _create_family_entry(
        "gradient_boosting",
        "Gradient boosting",
        "A strong choice for most tabular data.",
        "boosting:GradientBoosting",
    ),
    _create_family_entry(
        "lightgbm",
        "LightGBM",
        "Fast, leaf-wise gradient boosting.",
        "lightgbm:LightGBM",
        required_module="lightgbm",
    ),
    _create_family_entry(
        "linear", "Linear model", "Ridge or logistic regression, with optional splines.", "linear:Linear"
    ),
    _create_family_entry(
        "extra_trees", "Extra trees", "A forest with random split thresholds.", "forests:ExtraTrees"
    ),
    _create_family_entry("svm", "Support vector machine", "A kernel method for smaller datasets.", "svm:SVM"),
    _create_family_entry(
        "mlp", "Multilayer perceptron", "A neural network with one to four hidden layers.", "mlp:MLP"
    ),
    _create_family_entry(
        "random_forest", "Random forest", "Performs well with little tuning.", "forests:RandomForest"
    ),
    _create_family_entry(
        "neighbors", "Nearest neighbours", "Predicts from the most similar rows.", "neighbors:Neighbors"
    ),
    _create_family_entry(
        "xgboost", "XGBoost", "Depth-wise gradient boosting.", "xgboost:XGBoost", required_module="xgboost"
    ),
    WorkflowEntry(
        "neural",
        "Neural architecture search",
        "Neural networks for tables or images, combined in a deep ensemble with uncertainty estimates.",
        "optimizer.neural.workflow:NeuralWorkflow",
        required_module="torch",
        supports_images=True,
        predicts_uncertainty=True,
        limit_names=tuple(RESOURCE_LIMIT_LABELS),
        max_stored_trials=24,
        step_label="Epoch",
        finalization_summary="the best networks are combined in an ensemble",
    ),
)


@dataclass(frozen=True)
class MetricEntry(CatalogEntry):
    """An evaluation metric, with its optimization direction and task type."""

    direction: str = "minimize"
    task: str = "classification"
    uses_predicted_class: bool = False  # it scores predicted labels rather than probabilities
    tunes_threshold: bool = False  # in binary classification, the decision threshold is tuned for it


class MetricCatalog(Catalog):
    """A catalog of `MetricEntry` objects."""

    def __getitem__(self, name: str) -> MetricEntry:
        return cast(MetricEntry, super().__getitem__(name))


def _create_metric_entry(
    name: str, label: str, summary: str, direction: str, task: str = TASK_TYPES[0], **flags: bool
) -> MetricEntry:
    import_path = f"optimizer.workflows.scoring.metrics:{name}"
    return MetricEntry(name, label, summary, import_path, (), None, direction, task, **flags)


def _create_label_metric_entry(
    name: str, label: str, summary: str, tunes_threshold: bool = True
) -> MetricEntry:
    return _create_metric_entry(
        name, label, summary, "maximize", uses_predicted_class=True, tunes_threshold=tunes_threshold
    )


def _create_regression_loss_entry(name: str, label: str, summary: str) -> MetricEntry:
    return _create_metric_entry(name, label, summary, "minimize", "regression")


METRICS = MetricCatalog(
    "metric",
    _create_metric_entry(
        "log_loss", "Log loss", "Rewards accurate, well-calibrated probabilities.", "minimize"
    ),
    _create_label_metric_entry("accuracy", "Accuracy", "The fraction of rows that are classified correctly."),
    _create_label_metric_entry(
        "balanced_accuracy", "Balanced accuracy", "Accuracy with every class weighted equally."
    ),
    _create_metric_entry("roc_auc", "ROC AUC", "How well each class is ranked above the others.", "maximize"),
    _create_metric_entry(
        "average_precision", "Average precision", "Ranking quality for a rare class.", "maximize"
    ),
    _create_label_metric_entry("f1", "F1", "The harmonic mean of precision and recall."),
    # Tuning the threshold for precision or recall alone would give a degenerate classifier.
    _create_label_metric_entry(
        "precision",
        "Precision",
        "The fraction of predicted positives that are correct.",
        tunes_threshold=False,
    ),
    _create_label_metric_entry(
        "recall", "Recall", "The fraction of actual positives that are detected.", tunes_threshold=False
    ),
    _create_label_metric_entry(
        "mcc", "Matthews correlation", "The correlation of true and predicted classes."
    ),
    _create_metric_entry("brier", "Brier score", "The mean squared error of the probabilities.", "minimize"),
    _create_regression_loss_entry("rmse", "RMSE", "Root mean squared error, in the target's units."),
    _create_regression_loss_entry("mse", "MSE", "Mean squared error."),
    _create_regression_loss_entry("mae", "MAE", "Mean absolute error, in the target's units."),
    _create_regression_loss_entry(
        "median_ae", "Median absolute error", "The typical error, which is robust to outliers."
    ),
    _create_regression_loss_entry("mape", "MAPE", "Mean absolute error as a fraction of the true value."),
    _create_regression_loss_entry("rmsle", "RMSLE", "RMSE of log(1 + value), for counts and prices."),
    _create_metric_entry(
        "r2", "R²", "The fraction of the variance that is explained.", "maximize", "regression"
    ),
)
DEFAULT_METRICS = {"classification": "log_loss", "regression": "rmse"}

_SPLITTER_PATH = "optimizer.workflows.planning.splits:make_split"
VALIDATION_SCHEMES = Catalog(
    "validation",
    CatalogEntry(
        "random",
        "Random",
        "Holdout or cross-validation by dataset size, ignoring groups and time.",
        _SPLITTER_PATH,
    ),
    CatalogEntry(
        "holdout", "Holdout", "One stratified validation set. Fast, for large datasets.", _SPLITTER_PATH
    ),
    CatalogEntry(
        "kfold", "Cross-validation", "Each row is validated once, in stratified folds.", _SPLITTER_PATH
    ),
    CatalogEntry(
        "repeated",
        "Repeated cross-validation",
        "Several shuffles of the folds, for very small datasets.",
        _SPLITTER_PATH,
    ),
    CatalogEntry("group", "By group", "Rows with the same group value stay in the same set.", _SPLITTER_PATH),
    CatalogEntry(
        "time", "By time", "Models are validated on later rows than they were trained on.", _SPLITTER_PATH
    ),
    CatalogEntry(
        "order", "By row order", "A split by time that treats the row order as chronological.", _SPLITTER_PATH
    ),
)
