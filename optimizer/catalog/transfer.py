"""The transfer learning strategies."""

from optimizer.catalog.entries import Catalog, CatalogEntry

TRANSFER_STRATEGIES = Catalog(
    "transfer",
    CatalogEntry(
        "auto",
        "Automatic",
        "Starts with the best past configurations, then weights past studies by how well they fit.",
        "optimizer.transfer.auto:AutoTransfer",
    ),
    CatalogEntry(
        "scot",
        "SCoT",
        "A ranking SVM puts all studies on one scale, and a Gaussian process models them together.",
        "optimizer.transfer.scot:ScotTransfer",
    ),
    CatalogEntry(
        "preference-gp",
        "Preference Gaussian process",
        "One Gaussian process, fitted to pairwise comparisons of the trials within each study.",
        "optimizer.transfer.preference_gp:PreferenceGPTransfer",
    ),
)
