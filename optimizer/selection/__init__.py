"""The selection of the best trials: eligibility, the recommendation and the Pareto front."""
