import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

from pacbound.datasets import load_task
from pacbound.format.data.images import decoding
from pacbound.format.data.loading import reload_task
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.data.source import Request
from pacbound.format.support.errors import InputError
from pacbound.settings import DataOptions

PIXELS = np.random.default_rng(0).integers(0, 256, (80, 8, 12, 3), np.uint8)


def load(dataset, image_side=None, **options):
    return load_task(DataOptions(dataset=dataset, **options), Request(image_side=image_side))


def write_folder(folder, pixels=PIXELS):
    for at, image in enumerate(pixels):
        path = folder / ("cat" if at < 40 else "dog") / f"{at:02}.{'PNG' if at % 2 else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder


@pytest.fixture
def photos(tmp_path):
    return write_folder(tmp_path / "photos")


def certified(task):
    index = {image.transpose(2, 0, 1).tobytes(): at for at, image in enumerate(PIXELS)}
    return [index[image.tobytes()] for image in task.train.x]


def test_clutter_is_skipped_and_other_files_are_told(photos, caplog):
    shutil.copytree(photos / "cat", photos / ".ipynb_checkpoints")
    for name in (".DS_Store", "cat/._00.png", "cat/notes.txt"):
        (photos / name).write_text("x")
    task = load(photos)
    assert (task.info.classes, task.info.input_shape, len(task.train)) == (("cat", "dog"), (3, 8, 12), 50)
    assert task.train.y.tolist() == [at >= 40 for at in certified(task)] and "notes.txt" in caplog.text


def test_size_and_mode_come_from_the_split_alone(tmp_path, photos):
    rows = certified(load(photos))
    mixed = [np.tile(image, (9, 9, 1)) if at in rows else image[..., 0] for at, image in enumerate(PIXELS)]
    assert load(write_folder(tmp_path / "mixed", mixed)).info.input_shape == (1, 8, 12)
    assert load(write_folder(tmp_path / "large", np.tile(PIXELS, (1, 9, 12, 1)))).info.input_shape == (3, 32, 64)


def test_a_declared_side_costs_no_rows(photos):
    task = load(photos, image_side=16)
    inputs = prepare_inputs(task.info, photos)
    assert task.train.x.shape == (80, 3, 16, 16) and np.array_equal(inputs.x, task.train.x)
    assert (
        inputs.names[0] == str(photos / "cat/00.png")
        and reload_task(task.info, Request(image_side=16), photos).info == task.info
    )


def test_a_test_folder_that_lacks_a_class(tmp_path):
    write_folder(tmp_path / "train")
    shutil.copytree(tmp_path / "train/dog", tmp_path / "test/dog")
    for task in (load(tmp_path), load(tmp_path / "train", test_dataset=tmp_path / "test")):
        assert task.test.y.tolist() == [1] * 40


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    grey = PIXELS[..., 0]
    info = load((grey, np.arange(80) % 2)).info
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey[0])).save(tmp_path / "a-rotated.png", exif=exif)
    Image.fromarray(grey[0].astype(np.uint16) * 257).save(tmp_path / "b-deep.png")
    Image.fromarray(grey[0]).convert("P").save(tmp_path / "c-palette.gif")
    Image.new("RGBA", (5, 5)).save(tmp_path / "d-clear.png")
    x = prepare_inputs(info, tmp_path).x
    assert (x[:3] == grey[0]).all() and (x[3] == 255).all()
    assert np.array_equal(prepare_inputs(info, tmp_path / "b-deep.png").x, x[1:2])


def test_refusals_name_the_file(photos, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(InputError, match="12 x 8, and the limit is 50"):
        patch.setattr(decoding, "MAX_PIXELS", 50)
        load(photos)
    (photos / "dog/broken.jpg").write_text("not an image")
    with pytest.raises(InputError, match=r"Cannot read image .*broken\.jpg"):
        load(photos)
    with pytest.raises(InputError, match=r"00\.png has no class"):
        load(photos / "cat")


def test_a_dataset_of_pil_images(photos):
    pairs = [(Image.fromarray(image), int(at >= 40)) for at, image in enumerate(PIXELS)]
    assert load(pairs).info.sha256 == load(photos).info.sha256


def test_hugging_face_copies(tmp_path, photos):
    datasets = pytest.importorskip("datasets")
    label = datasets.ClassLabel(names=["cat", "dog"])
    columns = {"img": [Image.fromarray(image) for image in PIXELS], "kind": [0] * 40 + [1] * 40}
    features = datasets.Features(img=datasets.Image(), kind=label)
    train, test = (datasets.Dataset.from_dict(part, features) for part in (columns, columns | {"kind": [-1] * 80}))
    datasets.DatasetDict(train=train, test=test, validation=train).save_to_disk(tmp_path / "images")
    task = load(f"hf:{tmp_path / 'images'}")
    assert (task.info.sha256, task.info.classes) == (load(photos).info.sha256, ("cat", "dog"))
    assert task.test.y.tolist() == columns["kind"]

    features = datasets.Features(x=datasets.Value("float64"), kind=label)
    table = datasets.Dataset.from_dict({"x": np.arange(80) / 7, "kind": columns["kind"]}, features)
    table.save_to_disk(tmp_path / "table")
    task = load(f"hf:{tmp_path / 'table'}", test_dataset=f"hf:{tmp_path / 'table'}")
    assert (task.info.kind, task.info.classes, task.test.y.tolist()) == ("table", ("cat", "dog"), columns["kind"])
    (tmp_path / "table/state.json").write_text("{")
    with pytest.raises(InputError, match="Cannot load hf:"):
        load(f"hf:{tmp_path / 'table'}")
