import logging

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pacbound.datasets import load_task
from pacbound.format.certificate import DatasetInfo
from pacbound.format.data.loading import reload_task
from pacbound.format.data.new_examples import prepare_inputs
from pacbound.format.data.source import Request
from pacbound.format.data.task import UNKNOWN
from pacbound.format.seeds import SPLIT_SEED, Stream
from pacbound.format.support.errors import InputError
from pacbound.preparation import open_task
from pacbound.settings import DataOptions, Settings

RANDOM = np.random.default_rng(0)
HEADER = ["age", "income", "city", "label"]
ROWS = [
    [str(RANDOM.integers(18, 80)), f"{RANDOM.uniform(500, 9000):.2f}", ("Zürich", "St John's", "?")[at % 3], label]
    for at, label in enumerate(["no"] * 120 + ["yes"] * 80)
]
CERTIFIED = np.sort(Stream(SPLIT_SEED, "split").permutation(200)[30:])


def csv(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def with_cell(row, column, value):
    rows = [list(row) for row in ROWS]
    rows[row][column] = value
    return rows


def with_income(spell):
    return [HEADER] + [[age, spell(float(income)), *rest] for age, income, *rest in ROWS]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(content, name="data.csv"):
        path = tmp_path_factory.mktemp("it's [a=1]") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def load(dataset, text=False, **options):
    return load_task(DataOptions(dataset=dataset, **options), Request(text=text))


@pytest.fixture(scope="module")
def plain(write):
    return load(write(csv([HEADER, *ROWS])))


def test_features_are_scaled_numbers_then_one_hot(plain):
    x = plain.train.x
    assert x.shape == (170, 5) and plain.info.preparation["numeric"] == 2 and plain.info.classes == ("no", "yes")
    assert np.allclose(x[:, :2].mean(0), 0, atol=0.4) and np.allclose(x[:, :2].std(0), 1, atol=0.3)
    assert np.corrcoef(x[:, 1], [float(ROWS[row][1]) for row in CERTIFIED])[0, 1] == pytest.approx(1)
    assert (x[:, 2:].sum(1) == 1).all() and plain.test is None and plain.facts == ()


FORMS = {
    "no header, spaces": csv(ROWS, ", "),
    "tabs": csv([HEADER, *ROWS], "\t"),
    "BOM and CRLF": "\ufeff" + csv([HEADER, *ROWS]).replace("\n", "\r\n"),
    "titles": "Survey of 2024\n\nBy city,,,\n" + csv([HEADER, *ROWS]) + ",,,\n\n",
    "trailing commas": csv([*row, ""] for row in [HEADER, *ROWS]),
    "decimal commas": csv(with_income(lambda value: f"{value:_.2f}".replace(".", ",").replace("_", ".")), ";"),
    "currency": csv(with_income(lambda value: f'"${value:,.2f}"')),
    "row numbers": csv([["", *HEADER]] + [[str(at), *row] for at, row in enumerate(ROWS)]),
    "named ID": csv([["userId", *HEADER]] + [[str(at * 7919 % 1009), *row] for at, row in enumerate(ROWS)]),
    "numbered columns": csv([["0", "1", "2", "3"], *ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_have_them(write, plain, form):
    assert load(write(FORMS[form]), label="last").info.sha256 == plain.info.sha256


def test_parquet_and_frames_read_alike(write, plain):
    path = write(csv([HEADER, *ROWS]))
    frame = pd.read_csv(path)
    duckdb.from_df(frame).write_parquet(str(path.with_suffix(".parquet")))
    for source in (path.with_suffix(".parquet"), frame, (frame.drop(columns="label"), frame.label)):
        task = load(source)
        assert task.info.sha256 == plain.info.sha256
        assert np.array_equal(prepare_inputs(task.info, frame).x[CERTIFIED], plain.train.x)


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(st.sampled_from(CERTIFIED), st.integers(0, 3), st.sampled_from(["new", "1e30", '"1,5"', "#x"]), st.booleans())
def test_no_certified_cell_changes_the_schema(write, row, column, value, header):
    before, after = (
        load(write(csv([HEADER] * header + rows)), label="4").info for rows in (ROWS, with_cell(row, column, value))
    )
    assert (before.preparation, before.classes) == (after.preparation, after.classes)


def test_odd_certified_cells_are_kept_and_told(write, caplog):
    rows = with_cell(CERTIFIED[5], 1, "lots")
    rows[CERTIFIED[6]][3] = "maybe"
    task = load(write(csv([HEADER, *rows])))
    assert (len(task.train), task.train.x[5, 1], task.train.y[6]) == (170, 0, UNKNOWN)
    assert f"column 'income' at row {CERTIFIED[5] + 1} " in caplog.text and "--classes" in caplog.text
    assert load(write(csv([HEADER, *rows])), classes="maybe,no,yes").train.y[6] == 0


def test_a_heavy_tail_does_not_flatten_a_feature():
    values = np.random.default_rng(1).normal(size=4000)
    values[::300] = 1e9
    x = load(pd.DataFrame({"gain": values, "label": np.arange(4000) % 2})).train.x
    assert np.subtract(*np.percentile(x, [75, 25])) > 0.5 and x.max() < 10


def test_missing_numbers_get_a_flag(write):
    task = load(write(csv([HEADER] + [["NA" if at % 4 == 0 else row[0], *row[1:]] for at, row in enumerate(ROWS)])))
    assert np.array_equal(task.train.x[:, 2], CERTIFIED % 4 == 0) and not task.train.x[CERTIFIED % 4 == 0, 0].any()


def test_an_ambiguous_number_is_told(write, caplog):
    load(write(csv(with_income(lambda value: f'"{int(value) + 1000:,}"'))))
    assert "could mean two numbers" in caplog.text


def test_an_id_does_not_hide_copies(write):
    path = write(csv([["id", *HEADER]] + [[str(at), *row] for at, row in enumerate(ROWS * 5)]))
    with pytest.raises(InputError, match="--duplicates"):
        open_task(Settings.of(dataset=path))
    task = load(path, duplicates="drop")
    assert (len(task.train), task.info.repeats) == (170, 0)


def test_copies_that_drop_cannot_see_still_stop_the_run(write):
    path = write(csv([["time", *HEADER]] + [[f"t{at}", *row] for at, row in enumerate(ROWS * 5)]))
    with pytest.raises(InputError, match="were not dropped"):
        open_task(Settings.of(dataset=path, duplicates="drop"))


def test_groups_stay_on_one_side_and_count_once():
    patient = np.arange(600) // 6
    frame = pd.DataFrame({"patient_id": patient, "x": patient + np.arange(600) % 6 / 1000, "label": patient % 2})
    task = load(frame, group="patient_id", prior_fraction=0.5)
    scale = task.info.preparation["numbers"][0]["scale"]
    prior, train = (np.round(part.x[:, 0] * scale["spread"] + scale["centre"]) for part in (task.prior, task.train))
    assert (len(prior), len(train), len(set(train))) == (300, 50, 50) and not set(prior) & set(train)
    assert task.info.input_shape == (1,) and "group-column" in task.assumptions


def test_new_rows_with_or_without_label_or_header(write, plain):
    info = DatasetInfo.model_validate_json(plain.info.model_dump_json(), strict=True)
    assert reload_task(info, Request(), write(csv([HEADER, *ROWS]))).info == info == plain.info
    rows = [HEADER] + [ROWS[row] for row in CERTIFIED[:2]]
    for content in (rows, [row[2::-1] for row in rows], rows[1:], [row[:3] for row in rows[1:]]):
        inputs = prepare_inputs(info, write(csv(content)))
        assert np.array_equal(inputs.x, plain.train.x[:2]) and inputs.names == ["1", "2"]
    with pytest.raises(InputError, match="lacks the columns age"):
        prepare_inputs(info, write(csv(row[1:] for row in rows)))
    with pytest.raises(InputError, match="Give a table"):
        prepare_inputs(info, plain.train.x)


@pytest.mark.parametrize("change", [{"numbers": []}, {"decimal": "'"}, {"text": "age"}, {"columns": ["age"]}])
def test_a_damaged_preparation_is_refused(write, plain, change):
    info = plain.info.model_copy(update={"preparation": plain.info.preparation | change})
    with pytest.raises(InputError, match="certificate is damaged"):
        prepare_inputs(info, write(csv([HEADER, *ROWS])))


def test_text_becomes_bytes(write):
    texts = [f"well, review number {at}" for at in range(99)] + ["a" + "é" * 3000]
    frame = pd.DataFrame({"review": texts, "stars": 3, "label": np.arange(100) % 2})
    task = load(frame, text=True)
    x = prepare_inputs(task.info, write(frame[["review"]].to_csv(index=False))).x
    assert x.shape == (100, 2048) and reload_task(task.info, Request(text=True), frame).info == task.info
    assert [row.tobytes().rstrip(b"\0").decode() for row in x] == [*texts[:99], "a" + "é" * 1023]
    for other, message in ((frame.assign(title=texts), "has 2: review, title"), (frame.assign(review=1), "has none")):
        with pytest.raises(InputError, match=message):
            load(other, text=True)


def test_test_labels_that_match_no_class(write, caplog):
    caplog.set_level(logging.INFO)
    test = write(csv([*row[:3], row[3] + "."] for row in ROWS), "test.csv")
    with pytest.raises(InputError, match=r"'no\.', 'yes\.', first at row 1 of test\.csv"):
        load(write(csv(ROWS)), label="last", test_dataset=test)
    assert "has no header" in caplog.text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (csv([HEADER, *ROWS]), {"label": "Outcome"}, "no column 'Outcome'. Its columns are: age, income, city, label"),
        (csv(ROWS), {}, "Which column"),
        (csv([HEADER, *ROWS]), {"label": "income"}, "continuous target"),
        (csv([HEADER, *ROWS[:120]]), {}, "Only one class, 'no'"),
        (csv([HEADER, *with_cell(8, 3, "")]), {}, "no label at row 9"),
        (csv([HEADER, *with_cell(8, 1, "inf")]), {}, "infinite value in column 'income' at row 9"),
        (csv([HEADER, *with_cell(150, 1, "1,2")]), {}, "line 152"),
        (csv([HEADER, *with_cell(50, 2, '"a')[:99], *with_cell(150, 2, 'b"')[99:]]), {}, "quote opens on line 52"),
        (csv([HEADER, *ROWS[:99], [" " * 20_000 + "5", "1"], *ROWS[99:]]), {}, "line 101"),
        (csv([HEADER, *ROWS], " "), {}, "only one column"),
        (csv([HEADER]), {}, "no rows"),
        ("", {}, "is empty"),
    ],
    ids=range(12),
)
def test_refusals(write, content, options, message):
    with pytest.raises(InputError, match=message):
        load(write(content), **options)


def test_a_table_of_categories_alone(write):
    task = load(write(csv([row[2], row[2], row[3]] for row in ROWS)), label="last", duplicates="keep")
    assert task.train.x.shape == (170, 6) and task.info.preparation["numeric"] == 0


def test_a_line_of_spaces_is_empty(write, plain):
    assert load(write(csv([HEADER, *ROWS[:150], ["  "], *ROWS[150:], [" "]]))).info == plain.info


def test_a_bad_byte_far_down_an_unused_column_never_drops_its_row(write):
    rows = [[f"note {at} " + "x" * 6000, *row] for at, row in enumerate(ROWS)]
    assert len(load(write(csv([["note", *HEADER], *rows]).encode().replace(b"note 198", b"\xff"))).train) == 170
