"""Small generated image sets."""

import io
import zipfile

import numpy as np
from PIL import Image


def make_bar_images(count=60, side=10, seed=0):
    """Return noisy grayscale images with one bar each, and their labels, `across` or `down`."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 60, (count, side, side), np.uint8)
    labels = np.array(["across", "down"])[np.arange(count) % 2]
    for image, label in zip(images, labels, strict=True):
        (image if label == "across" else image.T)[rng.integers(side)] = 255
    return images, labels


def encode_image(image, image_format="PNG", **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, image_format, **options)
    return file.getvalue()


def make_zip(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_image_files(images, labels):
    """Return the images as PNG files for `make_zip`, with one directory for each label."""
    pairs = enumerate(zip(images, labels, strict=True))
    return {f"{label}/{index:03}.png": encode_image(image) for index, (image, label) in pairs}


def make_npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()
