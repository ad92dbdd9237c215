"""Random search, without duplicates."""

from optimizer.samplers.base import Suggestion, SuggestionRequest, select_untried_params


class RandomSampler:
    """The `random` method."""

    def suggest(self, request: SuggestionRequest) -> Suggestion:
        return Suggestion(select_untried_params(request))


def chance_of_top(top_fraction: float, trial_count: int) -> float:
    """Compute the probability that random search tries one of the best configurations of a space.

    Args:
        top_fraction: The fraction of the space that counts as best, such as 0.05 for the top 5%.
        trial_count: The number of random trials.

    Returns:
        `1 - (1 - top_fraction) ** trial_count`. In a small discrete space the true probability is higher,
        because no configuration is tried twice.
    """
    return 1 - (1 - top_fraction) ** trial_count
