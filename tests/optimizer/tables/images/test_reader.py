"""Tests of reading image datasets from zip and npz files."""

import io
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from optimizer import InputError
from optimizer.tables.images import pixels
from optimizer.tables.reader import read_like, read_table
from optimizer.tables.samples import SAMPLES, generate_sample_file
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup
from tests.support.images import encode_image, make_bar_images, make_image_files, make_npz, make_zip

IMAGES, LABELS = (part[np.argsort(np.arange(12) % 2, kind="stable")] for part in make_bar_images(12))
FILES = make_image_files(IMAGES, LABELS)
CODES = np.arange(12) // 6
SPLIT_NAMES, IS_TRAIN = ["Testing", "train", "train", "valid"] * 3, np.arange(12) % 4 > 0


@pytest.fixture
def write_upload(tmp_path_factory):
    """Return a function that writes bytes to a file in a new directory and returns its path."""

    def write_upload(content):
        path = tmp_path_factory.mktemp("upload") / "upload"
        path.write_bytes(content)
        return path

    return write_upload


def plan_images(path, target, **options):
    table = read_table(path)
    setup = Setup(target, **{"workflow": "neural", "validation": "holdout"} | options)
    return table, plan_study(table.frame, table.columns, setup)


def stack_images(frame, reading):
    return pixels.stack_images(frame["image"], reading)


def make_converted_zip(convert, suffix=".png", image_format="PNG"):
    pairs = zip(FILES, IMAGES, strict=True)
    return make_zip(
        {name.replace(".png", suffix): encode_image(convert(image), image_format) for name, image in pairs}
    )


@pytest.mark.parametrize(
    "content",
    [
        make_zip(FILES),
        make_zip({f"my set/images/{name}": file for name, file in reversed(FILES.items())}),
        make_zip({name.replace("/", "\\").replace(".png", ".PNG"): file for name, file in FILES.items()}),
        make_zip({name.replace("/", "/batch 1/"): file for name, file in FILES.items()}),
        make_zip(
            FILES | {"__MACOSX/down/._0.png": b"x", ".DS_Store": b"x", "down/Thumbs.db": b"x", "down/": b""}
        ),
        make_converted_zip(lambda image: image.astype(np.uint16) * 257),
        make_converted_zip(lambda image: image.astype(np.uint16) * 257, ".pgm", "PPM"),
        make_converted_zip(lambda image: (image * (4_095 / 255)).round().astype(">u2"), ".TIF", "TIFF"),
        make_converted_zip(lambda image: image.astype(np.int32), ".tiff", "TIFF"),
        make_converted_zip(lambda image: image.astype(np.float32) / 255, ".tiff", "TIFF"),
        make_converted_zip(lambda image: Image.fromarray(image).convert("P")),
        make_converted_zip(lambda image: Image.fromarray(image).convert("RGBA")),
        make_converted_zip(lambda image: Image.fromarray(image).convert("LA")),
        make_npz(x=IMAGES.astype(np.uint16) * 257, y=LABELS),
        make_npz(values=np.stack([IMAGES] * 3, 1), labels=LABELS, class_names=np.unique(LABELS)),
        make_npz(x=IMAGES, y=LABELS),
        make_npz(arr_0=IMAGES[:, None].astype(np.float32) / 255, arr_1=LABELS.astype("S")),
        make_npz(images=IMAGES[..., None].astype(float), labels=LABELS[:, None], ids=np.arange(12)),
    ],
    ids=lambda _: "",
)
def test_equivalent_layouts_and_formats_read_identically(write_upload, content):
    table = read_table(write_upload(content))
    assert np.array_equal(stack_images(table.frame, table.reading), IMAGES[..., None])
    assert (table.frame.label.tolist(), table.notices) == (LABELS.tolist(), [])
    assert [column.name for column in table.columns if not column.left_out] == ["image", "label"]


@pytest.mark.parametrize(
    "content",
    [
        make_zip({f"set/{part}/{name}": FILES[name] for part, name in zip(SPLIT_NAMES, FILES, strict=True)}),
        make_npz(x_train=IMAGES[IS_TRAIN], y_train=LABELS[IS_TRAIN], x_test=IMAGES[::4], y_test=LABELS[::4]),
        make_npz(
            trainX=IMAGES[IS_TRAIN],
            trainY=LABELS[IS_TRAIN],
            Xtest=IMAGES[::4],
            ytest=LABELS[::4],
            testIds=[1, 2, 3],
        ),
    ],
    ids=["zip", "npz", "joined names"],
)
def test_test_split_in_upload_becomes_test_set(write_upload, content):
    table, plan = plan_images(write_upload(content), "label")
    images = stack_images(table.frame, table.reading)[..., 0]
    assert np.array_equal(images[plan.split.test], IMAGES[::4])
    assert table.frame.label.iloc[plan.split.test].tolist() == LABELS[::4].tolist()
    assert (len(plan.split.rows), plan.task.features) == (9, ("image",))
    assert "test set of 3 images" in table.notices[0].message


def test_unlabeled_split_is_not_a_class_but_train_can_be(write_upload):
    files = {
        f"{'seg_test' if index < 3 else 'seg_train'}/{name}": FILES[name] for index, name in enumerate(FILES)
    }
    for content in (
        make_zip(files | {"unseen/1.png": FILES["down/006.png"]}),
        make_npz(x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:1]),
    ):
        labels = read_table(write_upload(content)).frame.label
        assert (labels[:12].tolist(), labels.isna().sum()) == (LABELS.tolist(), 1)
    vehicles = {name.replace("down", "train/steam"): file for name, file in FILES.items()}
    assert set(read_table(write_upload(make_zip(vehicles))).frame.label) == {"across", "train"}


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_to_files_and_pil_images(write_upload, image_format):
    exif, landscape = Image.Exif(), np.zeros((16, 32), np.uint8)
    exif[0x0112], landscape[:, :16] = 6, 255
    file = encode_image(landscape, image_format, exif=exif)
    table = read_table(write_upload(make_zip({"a/1.jfif": file, "b/1.JPG": file})))
    portrait = stack_images(table.frame, table.reading)[0]
    assert table.reading.image_shape[:2] == [32, 16]
    assert portrait[-1].max() < 9 < 246 < portrait[0].min()
    assert np.array_equal(pixels.stack_images([Image.open(io.BytesIO(file))], table.reading)[0], portrait)


@pytest.mark.parametrize(("training_scale", "new_scale"), [(1, 257), (257, 1)])
def test_new_images_with_other_bit_depth_read_identically(write_upload, training_scale, new_scale):
    training_images, new_images = (
        IMAGES if scale == 1 else IMAGES.astype(np.uint16) * scale for scale in (training_scale, new_scale)
    )
    table = read_table(write_upload(make_npz(x=training_images, y=LABELS)))
    for new_data in (
        read_like(write_upload(make_npz(x=new_images)), table.columns, table.reading)["image"],
        read_like(write_upload(make_zip(make_image_files(new_images, LABELS))), table.columns, table.reading)[
            "image"
        ],
        [Image.fromarray(image) for image in new_images],
    ):
        assert np.array_equal(pixels.stack_images(new_data, table.reading)[..., 0], IMAGES)


def test_sizes_modes_and_orientations_are_converted_to_one_shape(write_upload):
    exif = Image.Exif()
    exif[0x0112] = 3
    half_white = np.zeros((100, 200), np.uint8)
    half_white[:50] = 255
    files = {
        "a/1.jpg": encode_image(half_white, "JPEG", exif=exif),
        "a/2.png": encode_image(Image.new("RGBA", (200, 100))),
        "b/3.gif": encode_image(Image.new("RGB", (9, 9), "red"), "GIF"),
        "notes.txt": b"",
    }
    table = read_table(write_upload(make_zip(files)))
    upside_down, transparent, red = stack_images(table.frame, table.reading)
    assert table.reading.image_shape == [32, 64, 3]
    assert upside_down[0].max() < 9 < 246 < upside_down[-1].min()
    assert (transparent == 255).all()
    assert (red == [255, 0, 0]).all()
    assert ["resized" in table.notices[0].message, "notes.txt" in table.notices[1].message] == [True, True]


def test_new_images_use_training_pixel_range(write_upload):
    standardized = (IMAGES - 100.0) / 30
    table = read_table(write_upload(make_npz(x=standardized, y=np.eye(2)[CODES])))
    new_data = read_like(write_upload(make_npz(x=standardized.clip(max=0))), table.columns, table.reading)
    assert table.frame.label.tolist() == CODES.tolist()
    assert (stack_images(new_data, table.reading)[..., 0] == IMAGES.clip(max=100)).all()


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_upload_is_never_unpickled_or_extracted(write_upload, tmp_path, monkeypatch):
    (working_directory := tmp_path / "inner").mkdir()
    monkeypatch.chdir(working_directory)
    with pytest.raises(InputError, match="“y” holds Python objects"):
        read_table(write_upload(make_npz(x=IMAGES, y=np.array([FileCreatingPickle(tmp_path / "ran")] * 12))))
    table = read_table(path := write_upload(make_zip({f"../{name}": file for name, file in FILES.items()})))
    assert table.frame.label.tolist() == LABELS.tolist()
    assert [*tmp_path.rglob("*"), *path.parent.iterdir()] == [working_directory, path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (make_zip(FILES | {"down/bad.png": b"not an image"}), "“down/bad.png” is damaged"),
        (make_zip(FILES | {"down/cut.png": FILES["down/006.png"][:90]}), "“down/cut.png” is damaged"),
        (make_zip({"1.png": FILES["down/006.png"]}), "no labels"),
        (make_zip(FILES | {"a/1.png": b"", "b/2.png": FILES["down/006.png"][:90]}), "'a/1.png', 'b/2.png'"),
        (make_zip({f"{part}/1.png": FILES["down/006.png"] for part in ("train", "test")}), "no labels"),
        (make_zip({"images/1.png": FILES["down/006.png"], "labels.csv": b""}), "one directory"),
        (make_npz(x=IMAGES), "no labels"),
        (make_npz(x=IMAGES, y=CODES[:5]), "12 images, but 5 labels"),
        (make_npz(x=IMAGES, a=CODES, b=CODES), "unclear which"),
        (make_npz(x=IMAGES.reshape(12, -1), y=CODES), r"x \(12, 100\)"),
        (make_npz(x=np.zeros((12, 5, 5, 7)), y=CODES), "1, 3 or 4 channels"),
        (make_npz(x=np.where(CODES[:, None, None], np.nan, IMAGES), y=CODES), "Image 6 "),
        (make_npz(x=np.zeros((12, 200, 200), np.uint8), y=CODES), "Once unpacked"),
        (
            make_zip({f"a/{n}.png": encode_image(np.zeros((64, 64), np.uint8)) for n in range(30)}),
            "Once unpacked",
        ),
        (make_zip({"a/1.png": encode_image(Image.new("1", (2_000, 2_000)))}), "4,000,000 pixels"),
        (make_zip({"a/1.png": encode_image(Image.new("1", (9_000, 8_000)))}), "“a/1.png” has more than"),
    ],
    ids=lambda _: "",
)
def test_invalid_dataset_raises_with_cause(write_upload, content, message):
    with pytest.raises(InputError, match=message):
        read_table(write_upload(content), max_bytes=100_000)


@pytest.mark.parametrize("content", [make_zip(FILES), make_npz(x=IMAGES, y=LABELS)], ids=["zip", "npz"])
def test_corrupted_file_is_read_or_raises_input_error(tmp_path, content):
    rng, path, read_count = np.random.default_rng(0), tmp_path / "set", 0
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(len(damaged))] = rng.integers(256)
        path.write_bytes(damaged.tobytes())
        with suppress(InputError):
            read_count += len(read_table(path).frame) > 0
    assert 0 < read_count < 150


def test_images_select_neural_workflow_with_integer_classes(write_upload):
    table, plan = plan_images(
        write_upload(generate_sample_file("digit_images")), SAMPLES["digit_images"].target, workflow="auto"
    )
    assert f"{len(table.frame):,} rows" in SAMPLES["digit_images"].summary
    assert (plan.task.workflow, plan.task.shape.image) == ("neural", [8, 8, 1])
    assert plan.task.classes == tuple(range(10))
    for options, message in (
        ({"workflow": "svm"}, "Only the neural"),
        ({"features": ["image", "file"]}, "can use only"),
    ):
        with pytest.raises(InputError, match=message):
            plan_images(write_upload(make_zip(FILES)), "label", **options)
