"""Reading of a zip of class directories or a `.npz`. Nothing is extracted to disk or unpickled."""

import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from optimizer.errors import InputError
from optimizer.number_format import format_count
from optimizer.tables.images import pixels
from optimizer.tables.inference.cells import quote_text
from optimizer.tables.limits import TableLimits
from optimizer.tables.names import format_names
from optimizer.tables.schema import Reading

IMAGE_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_IMAGES = 500_000
MAX_IMAGE_PIXELS = 64_000_000  # per image
MAX_PIXELS_PER_BYTE = 16  # total pixels per byte of the size limit; photographs compress less than this
_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")  # splits x_train, trainX or TRAIN into words
_SPLIT_PATTERN = re.compile(r"([xy]?)(train|test|val|dev|eval)(?:ing|id|idation|uation)?([xy]?)")
_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "class", "classes"}
_OS_METADATA_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")
_ARRAY_ERRORS = (ValueError, OSError, EOFError, MemoryError, RuntimeError, zlib.error, zipfile.BadZipFile)


@dataclass
class ImageSet:
    """The images of an archive, with one label and one split name per image."""

    encoded_images: list[bytes]
    labels: list[Any]  # strings or numbers, with None for an unlabelled image
    split_names: list[str | None]  # such as train, test or val, or None if the set has no splits
    pixel_range: list[float]
    file_names: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def list_archive_members(archive: zipfile.ZipFile) -> list[tuple[list[str], zipfile.ZipInfo]]:
    """Return the path components and the entry of each file in `archive`, sorted, without OS metadata."""
    members = []
    for info in archive.infolist():
        name = info.filename
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 names without setting the UTF-8 flag
            with suppress(UnicodeError):
                name = name.encode("cp437").decode()
        parts = [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", name)) if part.strip(".")]
        is_metadata = any(part.startswith(".") or part in _OS_METADATA_NAMES for part in parts)
        if parts and not is_metadata and not name.endswith(("/", "\\")):
            members.append((parts, info))
    return sorted(members, key=lambda member: member[0])


def _check_size(image_count: int, shape: list[int], limits: TableLimits) -> None:
    if image_count > MAX_IMAGES:
        raise InputError(
            "file", f"The file contains {image_count:,} images, and the limit is {MAX_IMAGES:,}."
        )
    limits.check_bytes(image_count * shape[0] * shape[1] * shape[2])


def _map_images(
    archive: zipfile.ZipFile,
    members: list[tuple[str, zipfile.ZipInfo]],
    read_image: Callable[[Image.Image], Any],
) -> tuple[list[Any], list[str]]:
    """Return the result of `read_image` for each image in `members`, and the names of the damaged images."""
    results, damaged_names = [], []
    for name, info in members:
        try:
            with archive.open(info) as file, Image.open(file, formats=IMAGE_FORMATS) as image:
                if image.width * image.height > MAX_IMAGE_PIXELS:
                    raise Image.DecompressionBombError
                results.append(read_image(image))
        except Image.DecompressionBombError:
            raise InputError(
                "file",
                f"The image {quote_text(name)} has more than the limit of {MAX_IMAGE_PIXELS:,} pixels.",
            ) from None
        except Exception:  # Pillow's decoders and zipfile raise many exception types
            damaged_names.append(name)
    return results, damaged_names


def _raise_on_damaged_images(names: list[str]) -> None:
    if len(names) == 1:
        message = f"The image {quote_text(names[0])} is damaged or encrypted. Remove or replace it."
        raise InputError("file", message)
    if names:
        message = f"{len(names):,} images are damaged or encrypted: {format_names(names)}."
        raise InputError("file", f"{message} Remove or replace them.")


def _read_header(image: Image.Image) -> tuple[tuple[int, int], bool]:
    """Return the (height, width) of `image` after EXIF rotation, and whether its mode has colour."""
    # Call the base `getexif`, since PNG's override decodes the image. A TIFF's size is already rotated.
    is_rotated = image.format != "TIFF" and (
        Image.Image.getexif(image).get(ExifTags.Base.Orientation) in range(5, 9)
    )
    return image.size if is_rotated else image.size[::-1], Image.getmodebase(image.mode) != "L"


def _decode_resized(shape: list[int], image: Image.Image) -> np.ndarray:
    image.draft(None, (4 * pixels.MAX_SIDE_LENGTH,) * 2)  # decodes a JPEG faster, at a reduced scale
    array = pixels.orient_and_resize_image(image, shape)
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("The image has NaN or infinite pixels.")
    return array


def read_class_directories(
    archive: zipfile.ZipFile, limits: TableLimits, training_reading: Reading | None
) -> ImageSet:
    """Read an `archive` with a directory per class, or raise InputError if it exceeds `limits`.

    The images take the shape that `training_reading` records, or else the most common shape.
    """
    members, directories, skipped_names = [], [], []
    for parts, info in list_archive_members(archive):
        if parts[-1].lower().endswith(IMAGE_SUFFIXES):
            members.append(("/".join(parts), info))
            directories.append(parts[:-1])
        else:
            skipped_names.append("/".join(parts))
    _check_size(len(members), [1, 1, 1], limits)
    headers, damaged_names = _map_images(archive, members, _read_header)
    if not headers:
        _raise_on_damaged_images(damaged_names)
    size_counts = Counter(size for size, _ in headers)
    pixel_count = sum(height * width * count for (height, width), count in size_counts.items())
    if pixel_count > (max_pixels := MAX_PIXELS_PER_BYTE * limits.max_bytes):
        raise InputError(
            "file",
            f"The images have {pixel_count:,} pixels, and the limit is {max_pixels:,}. Downscale them.",
        )
    channel_count = 3 if any(has_color for _, has_color in headers) else 1
    shape = (training_reading and training_reading.image_shape) or [
        *pixels.compute_downscaled_size(*size_counts.most_common(1)[0][0]),
        channel_count,
    ]
    _check_size(len(members), shape, limits)
    images, damaged_names = _map_images(archive, members, partial(_decode_resized, shape))
    _raise_on_damaged_images(damaged_names)
    pixel_range = pixels.UINT8_RANGE
    if high_depth_images := [image for image in images if image.dtype != np.uint8]:
        training_range = training_reading.pixel_range if training_reading else None
        pixel_range = pixels.infer_pixel_range(np.stack(high_depth_images), training_range)
    for index, image in enumerate(images):
        uint8_image = image if image.dtype == np.uint8 else pixels.scale_to_uint8(image, pixel_range)
        images[index] = pixels.encode_image(pixels.resize_image(uint8_image, shape))
    labels, split_names = _infer_labels_and_splits(directories)
    notices = _get_resize_notices(set(size_counts), shape)
    if skipped_names:
        file_count = format_count(len(skipped_names), "file")
        notices.append(
            f"Skipped {file_count} in no supported image format: {format_names(skipped_names, 5)}."
        )
    return ImageSet(images, labels, split_names, pixel_range, [name for name, _ in members], notices)


def _get_resize_notices(sizes: set[tuple[int, int]], shape: list[int]) -> list[str]:
    if sizes == {(shape[0], shape[1])}:
        return []
    return [f"The images are resized to a width of {shape[1]} and a height of {shape[0]} pixels."]


def _tokenize_name(name: str) -> list[str]:
    """Return the lower-case words of `name`, with split names normalized: "Xtesting" gives "x" and "test"."""
    words: list[str] = []
    for word in map(str.lower, _WORD_PATTERN.findall(name)):
        words += match.groups() if (match := _SPLIT_PATTERN.fullmatch(word)) else [word]
    return words


def _find_split_name(name: str) -> str | None:
    return next(filter(_SPLIT_PATTERN.fullmatch, _tokenize_name(name)), None)


def _infer_labels_and_splits(paths: list[list[str]]) -> tuple[list[str | None], list[str | None]]:
    """Return the class and the split name of each image, given the directory components of its path.

    The class is the first directory below those that enclose the whole set or name a split.
    """
    split_names: list[str | None] = [None] * len(paths)
    while True:
        split_by_root = {root: _find_split_name(root) for root in {path[0] for path in paths if path}}
        is_nested = any(len(path) > 1 for path in paths)
        has_only_splits = None not in split_by_root.values()
        # "train" may be a class, so a single directory with a split name is not enough.
        is_split_level = len(set(split_by_root.values()) - {None}) > 1 and (is_nested or has_only_splits)
        if is_split_level:
            split_names = [split_by_root[path[0]] if path else None for path in paths]
        elif not (is_nested and (len(split_by_root) == 1 or has_only_splits)):
            return [path[0] if path else None for path in paths], split_names
        paths = [path[1:] for path in paths]


def _load_array(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> np.ndarray:
    try:
        with archive.open(info) as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except _ARRAY_ERRORS as error:
        cause = (
            "holds Python objects, which are never loaded" if "allow_pickle" in str(error) else "is damaged"
        )
        name = quote_text(info.filename.removesuffix(".npy"))
        raise InputError("file", f"The array {name} {cause}. Save plain arrays of numbers or text.") from None


def _find_labels(name: str, arrays: dict[str, np.ndarray]) -> np.ndarray | None:
    """Return the labels for the image array `name`, decoding one-hot labels, or None if there are none."""
    image_count = len(arrays[name])
    candidates = [
        key
        for key, array in arrays.items()
        if array.ndim in (1, 2) and _find_split_name(key) == _find_split_name(name)
    ]
    label_names = [key for key in candidates if _LABEL_WORDS.intersection(_tokenize_name(key))]
    candidates = [key for key in candidates if len(arrays[key]) == image_count] or label_names
    candidates = [key for key in candidates if key in label_names] or candidates
    if not candidates:
        return None
    if len(candidates) > 1:
        raise InputError(
            "file", f"It is unclear which of {format_names(candidates)} holds the labels. Name that array y."
        )
    labels, quoted_name = arrays[candidates[0]], quote_text(candidates[0])
    if len(labels) != image_count:
        raise InputError(
            "file", f"There are {image_count:,} images, but {len(labels):,} labels in {quoted_name}."
        )
    is_binary_matrix = labels.ndim == 2 and labels.dtype.kind in "biuf" and np.isin(labels, (0, 1)).all()
    if is_binary_matrix and labels.shape[1] > 1 and (labels.sum(axis=1) == 1).all():
        return labels.argmax(axis=1)
    if labels.size != image_count or labels.dtype.kind not in "biufSU":
        raise InputError("file", f"{quoted_name} must hold one label for each image: a number or a string.")
    labels = labels.ravel()
    return np.char.decode(labels, errors="replace") if labels.dtype.kind == "S" else labels


def read_arrays(archive: zipfile.ZipFile, limits: TableLimits, training_reading: Reading | None) -> ImageSet:
    """Read a `.npz` `archive` with an image array per split, or raise InputError if it exceeds `limits`.

    The images take the shape that `training_reading` records, if it is given.
    """
    arrays = {info.filename.removesuffix(".npy"): _load_array(archive, info) for info in archive.infolist()}
    names = [name for name, array in arrays.items() if array.ndim > 2]
    if not names or len({_find_split_name(name) for name in names}) < len(names):
        contents = format_names([f"{name} {array.shape}" for name, array in arrays.items()])
        raise InputError(
            "file",
            f"The file needs one array of images of shape (count, height, width). It contains {contents}.",
        )
    batches = [pixels.to_channels_last(arrays[name]) for name in names]
    if len({batch.shape[1:] for batch in batches}) > 1:
        raise InputError("file", f"The images in {format_names(names)} differ in shape.")
    images = batches[0] if len(batches) == 1 else np.concatenate(batches)
    image_count, height, width, channel_count = images.shape
    shape = (training_reading and training_reading.image_shape) or [
        *pixels.compute_downscaled_size(height, width),
        min(channel_count, 3),
    ]
    _check_size(image_count, shape, limits)
    pixel_range = pixels.infer_pixel_range(images, training_reading.pixel_range if training_reading else None)
    cells = [
        pixels.encode_image(pixels.resize_image(pixels.scale_to_uint8(image, pixel_range), shape))
        for image in images
    ]
    labels: list[Any] = []
    split_names: list[str | None] = []
    for name in names:
        batch_labels = _find_labels(name, arrays)
        labels += [None] * len(arrays[name]) if batch_labels is None else batch_labels.tolist()
        split_names += [_find_split_name(name)] * len(arrays[name])
    notices = _get_resize_notices({(height, width)}, shape)
    return ImageSet(cells, labels, split_names, pixel_range, notices=notices)
