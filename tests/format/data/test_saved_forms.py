"""Files as people save them give the clean file's examples, or an error that names the cause."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import pacbound
from pacbound.datasets import load_task
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.support.errors import InputError
from pacbound.settings import DataOptions

RANDOM = np.random.default_rng(5)
FRAME = pd.DataFrame(
    {
        "dose": RANDOM.uniform(1, 9, 300).round(3),
        "smoker": RANDOM.integers(2, size=300),
        "town": RANDOM.choice(["Nîmes", "Århus", "Köln"], 300),
        "note": [f"seen {row} times" for row in range(300)],
        "label": RANDOM.choice(["guéri", "à revoir"], 300),
    }
)


def load(dataset, **options):
    return load_task(DataOptions(dataset=dataset, **options))


@pytest.fixture(scope="module")
def clean():
    return load(FRAME).info


def as_parts(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for part in range(3):
        FRAME[100 * part :][:100].to_parquet(path / f"part-{part}.parquet", index=False)


def as_text(change, **options):
    return lambda path: path.write_bytes(change(FRAME.to_csv(index=False, lineterminator="\n", **options)))


FORMS = {
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "parts": as_parts,
    "utf-16.txt": as_text(lambda text: text.encode("utf-16"), sep="\t"),
    "cp1252.csv": as_text(lambda text: text.encode("cp1252")),
    "endings.csv": as_text(lambda text: text.replace("\n", "\r\n", 99).encode()),
    "accents.csv": as_text(lambda text: unicodedata.normalize("NFD", text).encode()),
    "quotes.tsv": as_text(
        lambda text: text.replace("seen 7", '"seen" 7').replace("seen 9 ", '"seen').encode(), sep="\t"
    ),
    "cell.csv": as_text(lambda text: text.replace("seen 5 times", '"seen, and\nthen ""gone"""').encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_is_read_alike(tmp_path, clean, name):
    FORMS[name](tmp_path / name)
    found = load(tmp_path / name).info
    assert (found.sha256, found.classes) == (clean.sha256, clean.classes)


def test_a_workbook_of_two_tables_is_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name in ("2023", "2024"):
            FRAME.to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="several sheets: 2023, 2024"):
        load(tmp_path / "t.xlsx")


def test_stray_quotes_after_a_space_lose_no_rows(tmp_path):
    text = (
        FRAME.to_csv(index=False).replace(",", ", ").replace("seen 50 times", '"new').replace("seen 150 times", '12"')
    )
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match="quote opens on line 52"):
        load(tmp_path / "t.csv")


def test_parts_of_several_types_are_one_table_and_parts_of_several_names_are_not(tmp_path):
    frame = pd.concat([FRAME[:100].assign(dose=FRAME.dose[:100].round()), FRAME[100:]])
    frame[:100].astype({"dose": int}).to_parquet(tmp_path / "0.parquet", index=False)
    frame[100:].to_parquet(tmp_path / "1.parquet", index=False)
    assert load(tmp_path).info.sha256 == load(frame).info.sha256
    (tmp_path / "1.parquet").rename(tmp_path / "test.parquet")
    with pytest.raises(InputError, match="several tables"):
        load(tmp_path)


def test_a_header_of_years_is_no_row(tmp_path):
    frame = pd.DataFrame(RANDOM.normal(size=(200, 4)), columns=range(2020, 2024)).assign(outcome=FRAME.label)
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert load(tmp_path / "t.csv", label="last").info.preparation["columns"][0] == "2020"


def test_special_columns_of_a_frame():
    bands = pd.cut(FRAME.dose, [0, 3, 6, 9])
    assert load(FRAME.assign(dose=bands)).info.sha256 == load(FRAME.assign(dose=bands.astype(str))).info.sha256
    assert load(FRAME.astype({"smoker": pd.SparseDtype(int, 0)})).info.sha256 == load(FRAME).info.sha256


def test_a_certificate_holds_no_cell_of_text():
    notes = FRAME.note.where(FRAME.smoker == 1, "call Anna")
    text = json.dumps(json.loads(pacbound.compute("linear", FRAME.assign(note=notes), effort="quick").to_json()))
    assert "anna" not in text.lower() and "rhus" not in text and '"town"' in text


NEW = {
    "decimal commas": lambda frame: frame.assign(dose=frame.dose.map(lambda dose: f"{dose:.4f}".replace(".", ","))),
    "truth": lambda frame: frame.assign(smoker=frame.smoker == 1),
    "accents": lambda frame: frame.assign(town=frame.town.str.normalize("NFD").str.upper()),
    "case of names": lambda frame: frame.rename(columns=str.title),
}


@pytest.mark.parametrize("change", NEW)
def test_new_data_is_read_alike(clean, change):
    assert np.array_equal(prepare_inputs(clean, NEW[change](FRAME)).x, prepare_inputs(clean, FRAME).x)


@pytest.mark.parametrize(
    "frame, cause",
    [
        (FRAME.assign(dose=FRAME.dose.map(lambda dose: f"{dose:.3f}".replace(".", ","))), "'dose'.*two numbers"),
        (FRAME.assign(smoker=FRAME.smoker.map({0: "no", 1: "yes"})), "'smoker'.*has text"),
        (pd.concat([FRAME.dose * 2, FRAME], axis=1), "several columns called dose"),
    ],
)
def test_new_data_that_could_be_misread_is_refused(clean, frame, cause):
    with pytest.raises(InputError, match=cause):
        prepare_inputs(clean, frame)


def test_new_values_that_match_no_category_are_told(clean, caplog):
    prepare_inputs(clean, FRAME)
    assert "matches no category" not in caplog.text
    prepare_inputs(clean, FRAME.replace("Köln", "Cologne"))
    assert "% of column 'town'" in caplog.text


@pytest.mark.parametrize("certified, new", [(1, 255), (255, 1)])
def test_new_images_in_another_range_are_refused(bars, certified, new):
    x, y = bars(100)
    with pytest.raises(InputError, match="in the range"):
        prepare_inputs(load((x / 255 * certified, y)).info, x / 255 * new)


def folder(path, x, y):
    for row, (image, label) in enumerate(zip(x, y, strict=True)):
        (path / "abc"[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0]).save(path / "abc"[label] / f"{row}.png")
    return path


def test_16_bit_images_use_the_range_of_their_sensor(tmp_path, bars):
    x, y = bars(90)
    plain, deep = folder(tmp_path / "plain", x, y), folder(tmp_path / "deep", x.astype(np.uint16) * 16, y)
    assert load(deep).info.sha256 == load(plain).info.sha256
    with pytest.raises(InputError, match="16 bits, and the certified ones had 8"):
        prepare_inputs(load(plain).info, deep)


def test_splits_go_by_many_names_and_test_images_may_lack_labels(tmp_path, bars):
    plain = load(folder(tmp_path / "Training Set", *bars(90)))
    folder(tmp_path / "seg_test", *bars(9, seed=1))
    assert (load(tmp_path).info.sha256, len(load(tmp_path).test)) == (plain.info.sha256, 9)
    Image.new("L", (12, 12)).save(tmp_path / "seg_test" / "unknown.png")
    assert load(tmp_path).test is None
    folder(tmp_path / "more_train", *bars(9))
    with pytest.raises(InputError, match="several folders for one split"):
        load(tmp_path)
