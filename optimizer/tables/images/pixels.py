"""Conversion and resizing of images, and their encoding as table cells.

An encoded image is three bytes for its height, width and channel count, followed by its uint8 pixels.
"""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from optimizer.errors import InputError
from optimizer.tables.schema import Reading

MAX_SIDE_LENGTH = 64
UNIT_RANGE, UINT8_RANGE = [0.0, 1.0], [0.0, 255.0]


def encode_image(image: np.ndarray) -> bytes:
    """Encode a uint8 `image` of shape (height, width, channels) as a table cell."""
    return bytes(image.shape) + image.tobytes()


def get_image_shape(cell: bytes) -> list[int]:
    """Return the height, width and channel count of the encoded image `cell`."""
    return list(cell[:3])


def _decode_image(cell: bytes) -> np.ndarray:
    if len(cell) < 4 or len(cell) != 3 + math.prod(get_image_shape(cell)):
        raise InputError("file", "Pass each image as an array or a Pillow image, not as the bytes of a file.")
    return np.frombuffer(cell, np.uint8, offset=3).reshape(get_image_shape(cell))


def compute_downscaled_size(height: int, width: int) -> list[int]:
    """Return `height` and `width`, reduced in proportion until neither exceeds `MAX_SIDE_LENGTH`."""
    factor = min(1, MAX_SIDE_LENGTH / max(height, width))
    return [max(1, round(side * factor)) for side in (height, width)]


def resize_image(image: Image.Image | np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return `image` as a uint8 array of `shape` (height, width, 1 or 3), composited on white."""
    if isinstance(image, np.ndarray):
        if list(image.shape) == list(shape):
            return image
        image = Image.fromarray(image[:, :, 0] if image.shape[2] == 1 else image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if shape[2] == 1 else "RGB"
    image = image.convert(mode).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(shape)


def orient_and_resize_image(image: Image.Image, shape: Sequence[int]) -> np.ndarray:
    """Apply the EXIF orientation of `image`, and resize it to `shape`.

    The result is uint8, except that a greyscale image of more than 8 bits, which Pillow would clip, keeps its
    original values in one channel.
    """
    image = ImageOps.exif_transpose(image)
    if image.mode[0] not in "IF":
        return resize_image(image, shape)
    resized = image.convert(image.mode[0]).resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized)[:, :, None]


def drop_redundant_channels(cells: list[bytes]) -> list[bytes]:
    """Return the encoded images `cells` with one channel if all are greyscale, and else unchanged."""
    images = map(_decode_image, cells)
    if get_image_shape(cells[0])[2] == 1 or any((image != image[:, :, :1]).any() for image in images):
        return cells
    return [encode_image(_decode_image(cell)[:, :, :1]) for cell in cells]


def to_channels_last(images: np.ndarray) -> np.ndarray:
    """Return a batch of `images` with the shape (count, height, width, channels).

    Raises:
        InputError: If it is not a numeric array with channels first, channels last or no channel axis.
    """
    if images.dtype.kind in "biuf" and images.size:
        if images.ndim == 3:
            return images[..., None]
        if images.ndim == 4 and images.shape[3] in (1, 3, 4):
            return images
        if images.ndim == 4 and images.shape[1] in (1, 3, 4):
            return images.transpose(0, 2, 3, 1)
    raise InputError(
        "file",
        "Images must be numbers of the shape (count, height, width), with 1, 3 or 4 channels if any. "
        f"These are {images.dtype}, of the shape {images.shape}.",
    )


def infer_pixel_range(images: np.ndarray, training_range: list[float] | None) -> list[float]:
    """Return the pixel values that represent black and white in a channels-last batch of `images`.

    `training_range` is the result for the training images, if these images are new data.
    """
    if len(invalid_indexes := np.flatnonzero(~np.isfinite(images).all(axis=(1, 2, 3)))):
        raise InputError("file", f"Image {invalid_indexes[0]:,} (counted from 0) has NaN or infinite pixels.")
    low, high = float(images.min()), float(images.max())
    is_integer = images.dtype.kind != "f" or bool((images == images.round()).all())
    if images.dtype == np.uint8 and high > 1:
        return UINT8_RANGE
    if training_range and (training_range not in (UNIT_RANGE, UINT8_RANGE) or (is_integer and high <= 1)):
        return training_range
    if low >= 0 and high <= 1:
        return UNIT_RANGE
    if low >= 0 and high <= 255 and (is_integer or high > 64):
        return UINT8_RANGE
    if low >= 0 and images.dtype.kind in "iu":  # cameras often use only 10 or 12 of a file's 16 bits
        return [0.0, 2.0 ** (16 if training_range else int(high).bit_length()) - 1]
    return training_range or [low, high if high > low else low + 1]


def scale_to_uint8(image: np.ndarray, pixel_range: list[float]) -> np.ndarray:
    """Map `image` linearly from `pixel_range` to 0-255, and clip the values outside that range."""
    black, white = pixel_range
    if image.dtype == np.uint8 and pixel_range == UINT8_RANGE:
        return image
    return ((image.astype(float) - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8)


def stack_images(cells: Iterable[Any], reading: Reading) -> np.ndarray:
    """Convert images to the input format of a network.

    Args:
        cells: Encoded images, arrays or Pillow images.
        reading: The training set's reading options, which hold its image shape and pixel range.

    Returns:
        A uint8 array of shape (count, *reading.image_shape).
    """
    assert reading.image_shape
    images = []
    for cell in cells:
        if isinstance(cell, bytes):
            cell = _decode_image(cell)
        elif isinstance(cell, Image.Image):
            cell = orient_and_resize_image(cell, reading.image_shape)
            if cell.dtype != np.uint8:
                cell = scale_to_uint8(cell, infer_pixel_range(cell[None], reading.pixel_range))
        else:
            batch = to_channels_last(np.asarray(cell)[None])
            cell = scale_to_uint8(batch[0], infer_pixel_range(batch, reading.pixel_range))
        images.append(resize_image(cell, reading.image_shape))
    return np.stack(images)


def create_thumbnail_url(cell: bytes) -> str:
    """Return the encoded image `cell` as a PNG data URL."""
    image, buffer = _decode_image(cell), io.BytesIO()
    Image.fromarray(resize_image(image, [*image.shape[:2], 3])).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
