"""Writes the files that the tests of users' own questions read, with the libraries that users write them with.

Run it from the repository's root. It needs pandas, pyarrow and openpyxl.
"""

import datetime
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path("crates/datasets/tests/fixtures/own")
LETTERS = "ABCD"
HEADER = ["Question", *LETTERS, "Answer"]
QUESTIONS: list[tuple[str, list[str], int]] = [
    ("Which of these is a fruit?", ["Chair", "Apple", "Stone", "Cloud"], 1),
    ("What colour is fresh grass?", ["Green", "Purple", "Black", "Pink"], 0),
    ("How many legs does a dog have?", ["2", "6", "8", "4"], 3),
    ("Which animal says 'moo'?", ["A cat", "A duck", "A cow", "A frog"], 2),
    ("What comes after Monday?", ["Sunday", "Tuesday", "Friday", "Saturday"], 1),
    ("In a café, what is served hot?", ["Ice", "Salad", "Tea, freshly made", "Lemonade"], 2),
]
SUMS = [(2, 3), (7, 5), (9, 8), (12, 6), (20, 14), (4, 4)]

Rows = Sequence[Sequence[object]]


def workbook(sheets: dict[str, Rows]) -> Any:
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def write_workbooks() -> None:
    rows: Rows = [
        [question, *(int(option) if option.isdigit() else option for option in options), LETTERS[gold]]
        for question, options, gold in QUESTIONS
    ]
    workbook({"Questions": [["Six easy questions"], [], HEADER, *rows]}).save(FOLDER / "questions.xlsx")

    book = workbook({"Notes": [["About this quiz"]], "Old": [HEADER, rows[0]], "Quiz": [HEADER, *rows]})
    book["Old"].sheet_state = "hidden"
    book["Quiz"]["XFD1048576"] = "far away"
    book.save(FOLDER / "sheets.xlsx")

    book = workbook(
        {
            "Shown": [
                ["Passage", *HEADER],
                ["Read this.", "Which number?", 3.0, 0.1 + 0.2, 0.25, 1234.5, "A"],
                [None, "Which other?", datetime.date(2024, 2, 1), datetime.time(9, 30), True, 2.5, "B"],
            ],
            "Errors": [HEADER, rows[0], ["Which?", "one", "#DIV/0!", "three", "four", "A"]],
            "Formulas": [HEADER, ["Which?", 1, 2, 3, "=2+2", "A"]],
            "Unheaded": [["Question", "Answer", "A", "B"], ["Which?", "A", "one", "two", "three"]],
        }
    )
    book["Shown"].merge_cells("A2:A3")
    for cell, shown in {"E2": "0%", "F2": "#,##0.00", "F3": '0.0" kg"'}.items():
        book["Shown"][cell].number_format = shown
    book.save(FOLDER / "cells.xlsx")


def write_parquet(name: str, rows: Sequence[object], classes: list[str] | None = None) -> None:
    table = pa.Table.from_pylist(rows)
    if classes:
        features = {"answer": {"names": classes, "_type": "ClassLabel"}}
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, FOLDER / name)


def write_hub_forms() -> None:
    listed = [{"question": question, "choices": options, "answer": gold} for question, options, gold in QUESTIONS]
    write_parquet("listed.parquet", listed)
    # Neither of these rows shows whether the answers count from 0 or from 1.
    write_parquet("classes.parquet", listed[3:5], list(LETTERS))
    write_parquet("implied.parquet", [{"question": "Is ice cold?", "answer": 1}], ["False", "True"])
    labelled = [
        {"question_stem": question, "choices": {"text": options, "label": list(LETTERS)}, "answerKey": LETTERS[gold]}
        for question, options, gold in QUESTIONS
    ]
    write_parquet("labelled.parquet", labelled)
    # pandas turns a list into a NumPy array, and writes the array's printed form to the CSV file.
    for name in ["listed", "labelled"]:
        pd.read_parquet(FOLDER / f"{name}.parquet").to_csv(FOLDER / f"{name}.csv", lineterminator="\n")
    pd.DataFrame(listed).to_json(FOLDER / "columns.json")
    pd.DataFrame(listed).to_json(FOLDER / "split.json", orient="split")
    pd.DataFrame(listed).to_json(FOLDER / "index.json", orient="index")


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    plain = pd.DataFrame([[question, *options, LETTERS[gold]] for question, options, gold in QUESTIONS], columns=HEADER)
    plain.to_csv(FOLDER / "questions.csv", index=False, lineterminator="\n")
    sums = pd.DataFrame([{"question": f"What is {a} + {b}?", "answer": a + b} for a, b in SUMS])
    sums.to_csv(FOLDER / "free.csv", index=False, lineterminator="\n")
    write_workbooks()
    write_hub_forms()


if __name__ == "__main__":
    main()
