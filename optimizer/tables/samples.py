"""Sample datasets: those that are bundled with scikit-learn, and two synthetic ones."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from optimizer.errors import InputError
from optimizer.tables.export import write_csv


@dataclass(frozen=True)
class SampleDataset:
    """A sample dataset's description, with its `target` column and its source in `credit`."""

    label: str
    summary: str
    target: str
    credit: str
    workflow: str = "auto"  # the workflow that the sample demonstrates
    extension: str = "csv"


SAMPLES = {
    "breast_cancer": SampleDataset(
        "Breast cancer",
        "Classify tumours as malignant or benign from 30 measurements of cell nuclei. 569 rows.",
        "diagnosis",
        "Wolberg, Street and Mangasarian; UCI Breast Cancer Wisconsin (Diagnostic)",
    ),
    "diabetes": SampleDataset(
        "Diabetes",
        "Predict how far the disease advances in a year from 10 measurements. 442 rows.",
        "progression",
        "Efron, Hastie, Johnstone and Tibshirani, Least Angle Regression (2004)",
    ),
    "digits": SampleDataset(
        "Handwritten digits",
        "Recognize the ten digits in images of 8 by 8 pixels. 1,797 rows.",
        "digit",
        "Alpaydin and Kaynak; UCI Optical Recognition of Handwritten Digits",
    ),
    "wine": SampleDataset(
        "Wine",
        "Classify three cultivars from 13 chemical measurements. 178 rows.",
        "cultivar",
        "Forina et al.; UCI Wine",
    ),
    "iris": SampleDataset(
        "Iris",
        "Classify three species from the size of their petals and sepals. 150 rows.",
        "species",
        "R. A. Fisher (1936)",
    ),
    "digit_images": SampleDataset(
        "Digits as images",
        "Search for a convolutional network on 8 by 8 pixels. 1,797 rows.",
        "label",
        "Alpaydin and Kaynak; UCI Optical Recognition of Handwritten Digits",
        "neural",
        "npz",
    ),
    "spirals": SampleDataset(
        "Two spirals",
        "See a network's decision boundary, and where it is uncertain. 1,000 rows.",
        "arm",
        "Generated",
        "neural",
    ),
    "uneven_noise": SampleDataset(
        "Uneven noise",
        "A curve whose noise grows along it, with a gap: see the prediction bands. 3,000 rows.",
        "y",
        "Generated",
        "neural",
    ),
}

_CLASS_NAMES = {
    "digits": ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
    "wine": ["cultivar 1", "cultivar 2", "cultivar 3"],
}


def generate_sample_file(name: str) -> bytes:
    """Return the file content of the sample `name`, or raise `InputError` if it is not in `SAMPLES`."""
    if name not in SAMPLES:
        raise InputError("sample", f"Unknown sample {name!r}. Choose from {', '.join(SAMPLES)}.")
    import numpy as np  # NumPy and scikit-learn are slow to import, and listing the samples needs neither

    rng = np.random.default_rng(0)
    if name == "spirals":
        turns, arms = 0.15 + 1.85 * np.sqrt(rng.random(1_000)), rng.permutation(1_000) % 2
        points = turns * np.exp(1j * np.pi * (2 * turns + arms))
        x, y = (np.array([points.real, points.imag]) + rng.normal(0, 0.08, (2, 1_000))).round(4).tolist()
        labels = np.array(["east", "west"])[arms].tolist()
        return _encode_csv(["x", "y", "arm"], zip(x, y, labels, strict=True))
    if name == "uneven_noise":
        inputs = rng.uniform(0, 8.5, 3_000)
        inputs += 1.5 * (inputs > 5)
        values = 2 * np.sin(inputs) + 0.3 * inputs + rng.normal(0, 0.1 + 0.008 * inputs**2)
        return _encode_csv(["x", "y"], np.column_stack([inputs, values]).round(4).tolist())
    from sklearn import datasets

    if name == "digit_images":
        digits, buffer = datasets.load_digits(), io.BytesIO()
        images = (digits.images * 255 / 16).round().astype(np.uint8)
        np.savez_compressed(buffer, images=images, labels=digits.target)
        return buffer.getvalue()
    if name == "diabetes":
        dataset = datasets.load_diabetes(scaled=False)
        targets = dataset.target.tolist()
    else:
        dataset = getattr(datasets, f"load_{name}")()
        class_names = _CLASS_NAMES.get(name, dataset.target_names)
        targets = [class_names[code] for code in dataset.target]
    rows = [
        [*(int(value) if value.is_integer() else value for value in values), target]
        for values, target in zip(dataset.data.tolist(), targets, strict=True)
    ]
    return _encode_csv([*dataset.feature_names, SAMPLES[name].target], rows)


def _encode_csv(header: list[str], rows: Iterable[Any]) -> bytes:
    buffer = io.StringIO()
    write_csv([header, *rows], buffer)
    return buffer.getvalue().encode()
