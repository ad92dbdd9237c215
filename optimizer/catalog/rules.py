"""The early discarding rules, stop conditions and rerun options."""

from optimizer.catalog.entries import Catalog, CatalogEntry, CatalogOption

_FIRST_STEP_OPTION = CatalogOption(
    "first_step",
    "First step checked",
    int,
    help="The earliest step at which a trial can be discarded. The default is a fiftieth of the steps.",
    low=1,
)
_FACTOR_OPTION = CatalogOption(
    "factor", "Reduction factor", float, 3, "One in this many trials continues past each rung.", low=1.01
)

DISCARDING_RULES = Catalog(
    "discarding",
    CatalogEntry(
        "auto",
        "Automatic",
        "Forecasts final scores from learning curves, and discards trials that are unlikely to win.",
        "optimizer.discarding.auto:AutoDiscardingRule",
        (
            CatalogOption(
                "screening",
                "Screen, then promote",
                bool,
                help="Without a trial budget, stop every trial early and complete the most promising.",
            ),
        ),
    ),
    CatalogEntry(
        "none", "None", "Every trial runs to completion.", "optimizer.discarding.base:DiscardingRule"
    ),
    CatalogEntry(
        "median",
        "Median",
        "Discards a trial whose best intermediate value is worse than the median of the complete trials.",
        "optimizer.discarding.median:MedianRule",
        (CatalogOption("after", "Minimum complete runs", int, 5, low=1), _FIRST_STEP_OPTION),
    ),
    CatalogEntry(
        "halving",
        "Successive halving",
        "At geometrically spaced steps (rungs), only the best fraction of the trials continues.",
        "optimizer.discarding.halving:SuccessiveHalvingRule",
        (_FACTOR_OPTION, _FIRST_STEP_OPTION),
    ),
    CatalogEntry(
        "hyperband",
        "Hyperband",
        "Successive halving in brackets with increasingly late first rungs, so slow starters can survive.",
        "optimizer.discarding.halving:HyperbandRule",
        (_FACTOR_OPTION, _FIRST_STEP_OPTION),
    ),
    CatalogEntry(
        "extrapolation",
        "Curve extrapolation",
        "Extrapolates a trial's learning curve, and discards the trial if it is unlikely to win.",
        "optimizer.discarding.extrapolation:ExtrapolationRule",
        (
            CatalogOption(
                "confidence",
                "Confidence",
                float,
                0.9,
                "Discard a trial if its probability of not beating the best score exceeds this value.",
                low=0.5,
                high=1,
            ),
        ),
    ),
    CatalogEntry(
        "top-k",
        "A few steps, then the top K",
        "Runs every trial for a few steps, then runs the best K to completion as new trials.",
        "optimizer.discarding.top_k:TopKRule",
        (
            CatalogOption(
                "steps", "Steps per trial", int, help="The default is a fiftieth of the steps.", low=1
            ),
            CatalogOption("k", "Promotions (K)", int, 3, low=1),
        ),
    ),
)

STOP_OPTIONS = (
    CatalogOption(
        "target",
        "Stop at this score",
        float,
        help="Stop when a trial scores this or better.",
        low=-1e300,
        high=1e300,
    ),
    CatalogOption(
        "patience",
        "Patience",
        int,
        help="Stop after this many consecutive trials without improvement.",
        low=1,
    ),
    CatalogOption(
        "noise",
        "Stop at the noise level",
        bool,
        False,
        "Stop when the possible remaining improvement is less than the standard error of the best score.",
    ),
)

RERUN_OPTIONS = (
    CatalogOption("finalists", "Finalists", int, 3, "How many of the best configurations are rerun.", low=2),
    CatalogOption("repeats", "Reruns per finalist", int, 2, low=1),
)
