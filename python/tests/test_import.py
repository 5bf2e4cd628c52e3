"""`import_records`."""

import numpy as np
import pandas as pd
import pytest

import throughline

RECORDS = [
    {"question": "Red?", "options": ["y", "n"], "text": "It is.\u2028 Answer: A", "gold": 0, "weight": 0.1 + 0.2},
    {"question": "Big?", "options": ["y", "n"], "text": "It is. Answer: A", "gold": None, "weight": 2.5},
]


def test_a_frame_gives_the_same_run_however_pandas_holds_it():
    expected, frame = throughline.import_records(RECORDS, name="My study"), pd.DataFrame(RECORDS)
    frame.to_parquet("records.parquet")
    forms = [
        iter(RECORDS),
        frame,
        frame.convert_dtypes(),
        frame.set_index("question"),
        frame.astype({"text": "category"}),
        pd.read_parquet("records.parquet"),
        pd.read_parquet("records.parquet", dtype_backend="pyarrow"),
    ]
    assert {throughline.import_records(form, name="My study").id for form in forms} == {expected.id}
    assert expected.name == "My study"
    assert expected.traces.text.tolist() == [record["text"] for record in RECORDS]
    assert expected.traces.gold.tolist() == [0, pd.NA]
    assert expected.traces["metadata.weight"].tolist() == [0.1 + 0.2, 2.5]


def test_fields_map_a_frame_or_a_file():
    frame = pd.DataFrame({"task": ["a", "b"], "reply": ["[[Hm.]] 4", "[[So.]] 5"], "cheated": np.array([True, False])})
    frame.to_csv("-results.csv", index=False)
    fields = {"question": "task", "text": "reply", "label.cheated": "cheated"}
    for source in (frame, "-results.csv"):
        run = throughline.import_records(source, fields, markers=("[[", "]]"))
        assert run.traces["label.cheated"].tolist() == [1, 0]
        assert [trace.steps for trace in run.iter_traces()] == [["Hm."], ["So."]]


def test_numbers_keep_their_digits_and_rows_their_numbers():
    frame = pd.DataFrame({"question": list("abc"), "model": list("mnm"), "key": pd.array([2**60 + 1, None, 3])})
    frame = frame.assign(text=[f"So. The answer is {n}" for n in (0.1, 2.7, 3)], right=np.float32([0.1, 2.7, 3]))
    frame.to_parquet("records.parquet")
    for source in (frame, frame.convert_dtypes(), "records.parquet"):
        traces = throughline.import_records(source, {"gold": "right"}).traces.sort_values("row")
        assert (traces.question.tolist(), traces.accuracy.tolist()) == (list("abc"), [1, 1, 1])
        assert traces["metadata.key"].tolist() == [2**60 + 1, pd.NA, 3]


def test_dates_are_kept_as_text():
    times = pd.to_datetime(["2026-01-02T03:04:05", None])
    for column in (times, list(times.to_numpy(dtype="datetime64[ns]").reshape(2, 1))):
        run = throughline.import_records(pd.DataFrame(RECORDS).assign(at=column))
        assert "2026-01-02T03:04:05" in str(run.trace("0-0").metadata["at"])


@pytest.mark.parametrize(
    ("change", "fields", "message"),
    [
        (lambda frame: frame.drop(columns="question"), None, "^records, line 1: it has no `question`"),
        (lambda frame: frame.rename(columns={"text": "txet"}), None, "it has no `text`"),
        (lambda frame: frame.assign(text=["Fine.", 2.5]), None, "line 2: `text` must be text"),
        (lambda frame: frame.assign(text=1), None, "`text` must be text .*integer `1`"),
        (lambda frame: frame.assign(options=3), None, "`options` must be a list"),
        (lambda frame: frame.assign(gold=0.5), None, "`gold` is 0.5"),
        (lambda frame: frame.assign(blob=b"x"), None, "column `blob` holds a bytes"),
        (lambda frame: pd.concat([frame, frame.gold], axis="columns"), None, "two columns named `gold`"),
        (lambda frame: frame, {"text": "respnse"}, "it has no `respnse`.*Its fields are `question`"),
        (lambda frame: frame, {"options": "weight"}, "its `options` are 0.3.*not a list"),
        (lambda frame: frame.iloc[:0], None, "records"),
        (lambda frame: [1, 2], None, "a record must be a dictionary"),
    ],
)
def test_a_missing_or_mistyped_column_is_named(change, fields, message):
    with pytest.raises(throughline.InputError, match=message):
        throughline.import_records(change(pd.DataFrame(RECORDS)), fields)
    assert throughline.runs().empty
