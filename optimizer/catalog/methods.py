"""The search methods and their options."""

from optimizer.catalog.components import ACQUISITIONS, MAXIMIZERS, SURROGATES
from optimizer.catalog.entries import Catalog, CatalogEntry, CatalogOption

DEFAULT_KAPPA = 1.96
BAYESIAN_SAMPLER_PATH = "optimizer.samplers.bayesian:BayesianSampler"
INITIAL_DESIGN_OPTIONS = (
    CatalogOption(
        "initial_trials",
        "Initial design size",
        int,
        None,
        "The number of trials in the initial design.",
        low=2,
        high=10_000,
    ),
    CatalogOption(
        "initial_design",
        "Initial design",
        str,
        "centre",
        "centre starts at the defaults and avoids the bounds. The other designs fill the whole space.",
        choices=("centre", "sobol", "latin", "random"),
    ),
)


def build_bayesian_options(
    surrogate: str, acquisition: str = "ei", maximizer: str = "local"
) -> tuple[CatalogOption, ...]:
    """Return the Bayesian options, with `surrogate`, `acquisition` and `maximizer` as their defaults."""
    return (
        CatalogOption(
            "surrogate", "Surrogate", str, surrogate, "The model that predicts the score.", tuple(SURROGATES)
        ),
        CatalogOption(
            "acquisition",
            "Acquisition function",
            str,
            acquisition,
            "The criterion that ranks candidate configurations.",
            tuple(ACQUISITIONS),
        ),
        CatalogOption(
            "maximizer",
            "Maximizer",
            str,
            maximizer,
            "How the acquisition function is maximized.",
            tuple(MAXIMIZERS),
        ),
        CatalogOption(
            "kappa",
            "Kappa",
            float,
            DEFAULT_KAPPA,
            "The width of the confidence bound, in standard deviations. Larger values explore more.",
            low=0,
            high=100,
        ),
        CatalogOption(
            "xi",
            "Xi",
            float,
            0.0,
            "The minimum improvement, in standard deviations of the scores. Larger values explore more.",
            low=0,
            high=100,
        ),
        *INITIAL_DESIGN_OPTIONS,
    )


METHODS = Catalog(
    "method",
    CatalogEntry(
        "auto",
        "Automatic",
        "Bayesian optimization that needs no settings and usually the fewest trials.",
        "optimizer.samplers.auto:AutoSampler",
        (
            CatalogOption(
                "cost_aware",
                "Prefer fast configurations",
                bool,
                False,
                "Trade off a trial's expected improvement against its predicted duration.",
            ),
        ),
    ),
    CatalogEntry(
        "gp",
        "Gaussian process",
        "Bayesian optimization with a Gaussian process.",
        BAYESIAN_SAMPLER_PATH,
        build_bayesian_options("gp"),
    ),
    CatalogEntry(
        "turbo",
        "Trust region (TuRBO)",
        "A Gaussian process in a region around the best trial, for many hyperparameters and long studies.",
        "optimizer.samplers.turbo:TurboSampler",
        INITIAL_DESIGN_OPTIONS,
    ),
    CatalogEntry(
        "forest",
        "Forest",
        "Bayesian optimization with a tree ensemble, for discontinuous objectives and many categories.",
        BAYESIAN_SAMPLER_PATH,
        build_bayesian_options("extra-trees"),
    ),
    CatalogEntry(
        "tpe",
        "Parzen estimator (TPE)",
        "Samples where good trials are dense relative to the other trials.",
        "optimizer.samplers.tpe:TpeSampler",
        (
            CatalogOption(
                "good_share",
                "Good fraction",
                float,
                0.15,
                "The fraction of trials that count as good, up to 25 trials.",
                low=0.01,
                high=0.5,
            ),
            CatalogOption(
                "candidates",
                "Candidates",
                int,
                32,
                "The number of draws per suggestion. More draws make the search greedier.",
                low=1,
                high=1_000,
            ),
            *INITIAL_DESIGN_OPTIONS,
        ),
    ),
    CatalogEntry(
        "bnn",
        "Bayesian neural network",
        "Bayesian optimization with Bayesian neural networks (BOHAMIANN).",
        BAYESIAN_SAMPLER_PATH,
        build_bayesian_options("bnn"),
    ),
    CatalogEntry(
        "cmaes",
        "CMA-ES",
        "An evolution strategy for many cheap trials over numeric hyperparameters.",
        "optimizer.samplers.cma:CmaSampler",
        (
            CatalogOption(
                "population",
                "Population size",
                int,
                None,
                "The number of results per generation.",
                low=2,
                high=1_000,
            ),
            CatalogOption(
                "sigma",
                "Initial step size",
                float,
                0.25,
                "The initial standard deviation, as a fraction of each range.",
                low=0.001,
                high=1,
            ),
        ),
    ),
    CatalogEntry(
        "evolution",
        "Regularized evolution",
        "Mutates the best of a sample of recent trials, for large discrete spaces such as architectures.",
        "optimizer.samplers.evolution:EvolutionSampler",
        (
            CatalogOption(
                "population",
                "Population size",
                int,
                None,
                "How many of the latest trials can be parents.",
                low=2,
                high=10_000,
            ),
            CatalogOption(
                "tournament",
                "Tournament size",
                int,
                None,
                "How many members of the population compete to be the parent.",
                low=1,
                high=10_000,
            ),
            *INITIAL_DESIGN_OPTIONS,
        ),
    ),
    CatalogEntry(
        "sobol",
        "Sobol sequence",
        "Quasi-random sampling, which covers the space more evenly than random search.",
        "optimizer.samplers.sobol:SobolSampler",
    ),
    CatalogEntry(
        "grid",
        "Grid search",
        "Every combination of evenly spaced values, sized to the budget.",
        "optimizer.samplers.grid:GridSampler",
        (
            CatalogOption(
                "resolution",
                "Values per range",
                int,
                None,
                "Sets a fixed grid resolution. The search ends when the grid is exhausted.",
                low=2,
                high=5_000,
            ),
        ),
    ),
    CatalogEntry(
        "random",
        "Random search",
        "Uniform random sampling, without duplicates.",
        "optimizer.samplers.uniform:RandomSampler",
    ),
)
