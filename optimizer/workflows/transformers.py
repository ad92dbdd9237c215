"""Preprocessing steps that scikit-learn lacks.

model.joblib pickles these classes, so their names and attribute names must not change.
"""

from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from optimizer.workflows.columns import MISSING_CODE, UNSEEN_CODE
from optimizer.workflows.hyperparameters import PIECEWISE_BIN_COUNT


class ArrayTransformer(TransformerMixin, BaseEstimator):
    """The base class of transformers from a float array or DataFrame to an array."""

    def fit(self, x: Any, y: Any = None) -> Self:
        """Fit the transformer on `x` as a float array, and return it. `y` is ignored."""
        self.n_features_in_ = x.shape[1]
        self._fit_array(np.asarray(x, float))
        return self

    def transform(self, x: Any) -> np.ndarray:
        """Return `x` transformed, as a float array."""
        return self._transform_array(np.asarray(x, float))

    def _fit_array(self, x: np.ndarray) -> None:
        pass

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Categories(ArrayTransformer):
    """An ordinal or one-hot encoder for the most frequent categories. Missing is one of the categories.

    Attributes:
        most: The maximum number of categories to encode per column.
        one_hot: Whether to output indicators, which are all zero for a rare or unseen category.
        unknown: The ordinal code of a rare or unseen category.
    """

    def __init__(self, most: int = 250, one_hot: bool = False, unknown: float = np.nan) -> None:
        self.most, self.one_hot, self.unknown = most, one_hot, unknown

    def _fit_array(self, x: np.ndarray) -> None:
        self.known_ = []
        for column in x.T:
            counts = np.bincount((column - UNSEEN_CODE).astype(int))
            most_frequent = np.argsort(-counts, kind="stable")[: min(self.most, np.count_nonzero(counts))]
            self.known_.append(np.sort(most_frequent) + UNSEEN_CODE)

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        blocks = []
        for column, levels in zip(x.T, self.known_, strict=True):
            if self.one_hot:
                blocks.append(
                    column[:, None]
                    == (levels[1:] if len(levels) == 2 and levels[0] > MISSING_CODE else levels)
                )
            else:
                codes = np.searchsorted(levels, column).clip(max=len(levels) - 1)
                blocks.append(np.where(levels[codes] == column, codes, self.unknown))
        return np.column_stack(blocks).astype(float)


class DateParts(ArrayTransformer):
    """Date features, computed from days since 1970.

    Attributes:
        form: "elapsed" keeps only the days, "parts" adds calendar fields, and "cycles" adds the sine and
            cosine of the phase in the year, the week and the day.
    """

    def __init__(self, form: str = "parts") -> None:
        self.form = form

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        parts = [x]
        if self.form == "cycles":
            parts += [
                wave(2 * np.pi * (x / days % 1)) for days in (365.2425, 7, 1) for wave in (np.sin, np.cos)
            ]
        elif self.form == "parts":
            for days in x.T:
                dates = pd.DatetimeIndex(np.round(days * 86_400).astype("datetime64[s]"))
                parts += [dates.year, dates.month, dates.day]
                parts += [dates.day_of_year, dates.day_of_week, dates.hour]
        return np.column_stack(parts)


class Standardize(ArrayTransformer):
    """A scaler to zero mean and unit variance, clipped at 3 standard deviations beyond the training range."""

    def _fit_array(self, x: np.ndarray) -> None:
        self.mean_, self.deviation_ = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
        self.bounds_ = (np.array([x.min(axis=0), x.max(axis=0)]) - self.mean_) / self.deviation_ + [[-3], [3]]

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        scaled = x - self.mean_
        scaled /= self.deviation_
        return np.clip(scaled, *self.bounds_, out=scaled)


class Ranks(ArrayTransformer):
    """A quantile transformer to a uniform distribution with zero mean and about unit variance."""

    def _fit_array(self, x: np.ndarray) -> None:
        self.knots_ = []
        for column in np.quantile(x[:20_000], np.linspace(0, 1, 65), axis=0).T:
            values, first_indices, counts = np.unique(column, return_index=True, return_counts=True)
            self.knots_.append((values, ((first_indices + counts / 2) / len(column) - 0.5) * np.sqrt(12)))

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [np.interp(column, *knots) for column, knots in zip(x.T, self.knots_, strict=True)]
        )


class Piecewise(ArrayTransformer):
    """A piecewise linear encoder, which appends one ramp feature per quantile bin of each column."""

    def _fit_array(self, x: np.ndarray) -> None:
        edges = [
            np.unique(column)
            for column in np.quantile(x[:20_000], np.linspace(0, 1, PIECEWISE_BIN_COUNT + 1), axis=0).T
        ]
        bins = [
            (column, *bounds)
            for column, column_edges in enumerate(edges)
            if len(column_edges) > 2
            for bounds in pairwise(column_edges)
        ]
        columns, self.starts_, self.ends_ = np.array(bins).reshape(-1, 3).T
        self.columns_ = columns.astype(int)

    def _transform_array(self, x: np.ndarray) -> np.ndarray:
        ramps = np.clip((x[:, self.columns_] - self.starts_) / (self.ends_ - self.starts_), 0, 1)
        return np.hstack([x, ramps - 0.5])


class Topics(TransformerMixin, BaseEstimator):
    """A text encoder based on TF-IDF.

    It outputs `components` latent semantic analysis directions, the weights of the `components` words with
    the highest F-statistic (`telling_`), and the text's log length.
    """

    def __init__(self, components: int = 48, classifies: bool = True, seed: int = 0) -> None:
        self.components, self.classifies, self.seed = components, classifies, seed

    def fit(self, texts: pd.Series, y: np.ndarray) -> Self:
        """Fit the encoder on the first 30,000 `texts`, rank words by the target `y`, and return it."""
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.feature_selection import f_classif, f_regression
        from sklearn.utils.extmath import randomized_svd

        # Appending a token to every text keeps the vocabulary from being empty.
        sample = [f"{text} 0" for text in texts.iloc[:30_000]]
        self.words_ = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True, max_features=20_000)
        tfidf = self.words_.fit_transform(sample)
        self.directions_ = randomized_svd(tfidf, self.components, n_iter=3, random_state=self.seed)[2].T
        f_statistics = (f_classif if self.classifies else f_regression)(tfidf, y[: len(sample)])[0]
        self.telling_ = np.argsort(-np.nan_to_num(f_statistics), kind="stable")[: self.components]
        # Scale the columns to the total variance of 8 standardized features.
        self.scale_ = np.sqrt(8 / max(self._project_tfidf(tfidf).var(axis=0).sum(), 1e-6))
        return self

    def _project_tfidf(self, tfidf: Any) -> np.ndarray:
        return np.hstack([tfidf @ self.directions_, tfidf[:, self.telling_].toarray()])

    def transform(self, texts: pd.Series) -> np.ndarray:
        """Return one row of features for each of `texts`."""
        lengths = np.log1p([len(text) for text in texts]) / 2
        return np.column_stack([self.scale_ * self._project_tfidf(self.words_.transform(texts)), lengths])
