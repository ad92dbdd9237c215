"""Statistics over seeds, for tests of search or training quality.

Processors round differently, and a search amplifies the differences, so the same seed gives a
different run on another machine. A threshold must therefore hold for almost any set of seeds. Put
it between the medians of the working and the broken feature, several standard errors from each.
"""

import numpy as np


def median_over_seeds(measure, seed_count):
    """Return the median of `measure(seed)`, or of each of its elements if it returns a tuple."""
    return np.median([measure(seed) for seed in range(seed_count)], axis=0)
