"""The components of Bayesian optimization: surrogates, acquisition functions and maximizers."""

from optimizer.catalog.entries import Catalog, CatalogEntry

SURROGATES = Catalog(
    "surrogate",
    CatalogEntry(
        "gp",
        "Gaussian process",
        "A smooth model with one lengthscale per hyperparameter. It is the most sample-efficient.",
        "optimizer.bayesian.surrogates.gp:GaussianProcess",
    ),
    CatalogEntry(
        "extra-trees",
        "Extremely randomized trees",
        "Trees fitted on all trials, with random split thresholds.",
        "optimizer.bayesian.surrogates.forest:ExtraTreesSurrogate",
    ),
    CatalogEntry(
        "random-forest",
        "Random forest",
        "Trees fitted on bootstrap samples, with half of the features considered at each split.",
        "optimizer.bayesian.surrogates.forest:RandomForestSurrogate",
    ),
    CatalogEntry(
        "tree-bagging",
        "Tree bagging",
        "Trees fitted on bootstrap samples, with all features.",
        "optimizer.bayesian.surrogates.forest:TreeBaggingSurrogate",
    ),
    CatalogEntry(
        "random-subspace",
        "Random subspace",
        "Trees fitted on all trials, each with a random subset of the features.",
        "optimizer.bayesian.surrogates.forest:RandomSubspaceSurrogate",
    ),
    CatalogEntry(
        "mondrian",
        "Mondrian forest",
        "Trees whose splits ignore the scores, and whose uncertainty grows with distance from the trials.",
        "optimizer.bayesian.surrogates.mondrian:MondrianForest",
    ),
    CatalogEntry(
        "bnn",
        "Bayesian neural network",
        "BOHAMIANN: small networks sampled by stochastic gradient Hamiltonian Monte Carlo.",
        "optimizer.bayesian.surrogates.bnn:BayesianNeuralNetwork",
    ),
)

ACQUISITIONS = Catalog(
    "acquisition",
    CatalogEntry(
        "ei",
        "Expected improvement",
        "The expected amount by which a trial beats the best score so far, beyond the margin xi.",
        "optimizer.bayesian.acquisition.improvement:ExpectedImprovementFactory",
    ),
    CatalogEntry(
        "ei-per-second",
        "Expected improvement per second",
        "Expected improvement divided by the predicted duration, which favours fast trials.",
        "optimizer.bayesian.acquisition.improvement:ImprovementPerSecondFactory",
    ),
    CatalogEntry(
        "pi",
        "Probability of improvement",
        "The probability that a trial beats the best score so far by the margin xi.",
        "optimizer.bayesian.acquisition.improvement:ProbabilityOfImprovementFactory",
    ),
    CatalogEntry(
        "lcb",
        "Lower confidence bound",
        "An optimistic bound that lies kappa standard deviations from the predicted score.",
        "optimizer.bayesian.acquisition.confidence_bound:LowerConfidenceBoundFactory",
    ),
    CatalogEntry(
        "lcb-decay",
        "Lower confidence bound, decaying",
        "The same bound, with kappa decaying to almost zero over each cycle of ten trials.",
        "optimizer.bayesian.acquisition.confidence_bound:DecayingConfidenceBoundFactory",
    ),
    CatalogEntry(
        "thompson",
        "Thompson sampling",
        "The best configuration under one random draw from the surrogate's posterior.",
        "optimizer.bayesian.acquisition.thompson:ThompsonSamplingFactory",
    ),
)

MAXIMIZERS = Catalog(
    "maximizer",
    CatalogEntry(
        "local",
        "Random and local search",
        "Draws random candidates, then perturbs the best ones by decreasing amounts.",
        "optimizer.bayesian.maximizers.local_search:LocalSearchMaximizer",
    ),
    CatalogEntry(
        "random",
        "Random search",
        "The best of 2,000 random candidates.",
        "optimizer.bayesian.maximizers.random_search:RandomSearchMaximizer",
    ),
    CatalogEntry(
        "gradient",
        "Gradient ascent",
        "Adam steps from several starting points. It needs a differentiable surrogate.",
        "optimizer.bayesian.maximizers.gradient:AdamMaximizer",
    ),
    CatalogEntry(
        "lbfgs",
        "L-BFGS",
        "Quasi-Newton steps from several starting points. It needs a differentiable surrogate.",
        "optimizer.bayesian.maximizers.gradient:LbfgsMaximizer",
    ),
    CatalogEntry(
        "genetic",
        "Genetic algorithm",
        "Tournament selection, crossover and mutation among the best candidates.",
        "optimizer.bayesian.maximizers.genetic:GeneticMaximizer",
    ),
    CatalogEntry(
        "cmaes",
        "CMA-ES",
        "An evolution strategy that adapts a normal distribution to the best candidates.",
        "optimizer.bayesian.maximizers.cma:CmaMaximizer",
    ),
)
