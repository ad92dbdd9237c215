"""Reading of an image set as a table with the columns `image` and `label`. See docs/reference/neural.md."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.formats.detection import is_workbook
from optimizer.tables.images import pixels
from optimizer.tables.images.files import (
    IMAGE_SUFFIXES,
    ImageSet,
    list_archive_members,
    read_arrays,
    read_class_directories,
)
from optimizer.tables.inference.kinds import TypedColumn
from optimizer.tables.limits import TableLimits
from optimizer.tables.schema import TEST_SPLIT_COLUMN, Column, Notice, Reading, Table
from optimizer.tables.summary import summarize_column

IMAGE_COLUMN, LABEL_COLUMN, FILE_COLUMN = "image", "label", "file"
_SUPPORTED_LAYOUTS = (
    "a zip with a directory of images for each class, or a .npz with an array of images and one of labels"
)


def _read_image_set(path: Path, limits: TableLimits, training_reading: Reading | None) -> ImageSet | None:
    """Return the image set at `path`, or None if the file is not one."""
    try:
        if not path.is_file():
            return None
        archive = zipfile.ZipFile(path)
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):  # `read_grid` reports the error
        return None
    with archive:
        names = [parts[-1].lower() for parts, _ in list_archive_members(archive)]
        is_npz = bool(names) and all(name.endswith(".npy") for name in names)
        if is_workbook(archive) or not (is_npz or any(name.endswith(IMAGE_SUFFIXES) for name in names)):
            return None
        limits.check_bytes(path.stat().st_size, unpacked=False)
        # zipfile never reads a member beyond its declared size.
        limits.check_bytes(sum(info.file_size for info in archive.infolist()))
        return (read_arrays if is_npz else read_class_directories)(archive, limits, training_reading)


def _convert_labels(image_set: ImageSet, is_numeric: bool) -> TypedColumn:
    labels = pd.Series(image_set.labels, dtype=object)
    if is_numeric:
        return TypedColumn("number", pd.to_numeric(labels, errors="coerce").to_numpy(float), [])
    return TypedColumn("category", pd.Categorical(labels.astype("str")), [])


def _build_frame(image_set: ImageSet, labels: TypedColumn) -> pd.DataFrame:
    columns = {IMAGE_COLUMN: pd.Series(image_set.encoded_images, dtype=object), LABEL_COLUMN: labels.values}
    if image_set.file_names:
        columns[FILE_COLUMN] = pd.array(image_set.file_names, dtype="str")
    return pd.DataFrame(columns)


def read_images(path: Path, limits: TableLimits) -> Table | None:
    """Return the labelled image set at `path` as a table, or None if the file is not an image set.

    Raise InputError if the images have no labels or exceed `limits`.
    """
    if (image_set := _read_image_set(path, limits, None)) is None:
        return None
    distinct_labels = set(image_set.labels) - {None}
    labels = _convert_labels(image_set, all(type(label) in (int, float) for label in distinct_labels))
    if pd.isna(labels.values).all() or (image_set.file_names and len(distinct_labels) == 1):
        problem = "are all in one directory" if distinct_labels and image_set.file_names else "have no labels"
        raise InputError(
            "file", f"The images {problem}. Use {_SUPPORTED_LAYOUTS}. A table of labels is not read."
        )
    image_set.encoded_images = pixels.drop_redundant_channels(image_set.encoded_images)
    columns = [
        Column(IMAGE_COLUMN, "image", 0, len(set(image_set.encoded_images))),
        summarize_column(LABEL_COLUMN, labels),
    ]
    if image_set.file_names:
        columns.append(Column(FILE_COLUMN, "text", 0, len(set(image_set.file_names)), "names the image"))
    frame = _build_frame(image_set, labels)
    is_test = frame[LABEL_COLUMN].notna() & pd.Series(image_set.split_names).eq("test")
    if 0 < is_test.sum() < frame[LABEL_COLUMN].count():
        frame[TEST_SPLIT_COLUMN] = is_test.astype(float)
        columns.append(Column(TEST_SPLIT_COLUMN, "number", 0, 2, "marks the test images"))
        test_size = format_count(is_test.sum(), "image")
        image_set.notices.append(f"The file has a test set of {test_size}, which is used only for testing.")
    if {"val", "dev", "eval"} & set(image_set.split_names) and "train" in image_set.split_names:
        image_set.notices.append(
            "The file's validation set is added to the training images. Each study draws its own."
        )
    reading = Reading(
        image_shape=pixels.get_image_shape(image_set.encoded_images[0]), pixel_range=image_set.pixel_range
    )
    return Table(frame, columns, reading, [Notice(message) for message in image_set.notices])


def read_images_like(
    path: Path, columns: Sequence[Column], reading: Reading, limits: TableLimits
) -> pd.DataFrame:
    """Read the new images at `path`, within `limits`, like a training set with `columns` and `reading`.

    The images take the shape that `reading` records, and their labels are optional.
    """
    if (image_set := _read_image_set(path, limits, reading)) is None:
        raise InputError("file", "The study is trained on images, so use a zip of images or a .npz.")
    is_numeric = any(column.name == LABEL_COLUMN and column.kind == "number" for column in columns)
    return _build_frame(image_set, _convert_labels(image_set, is_numeric))
