"""Tries each stated limit of datasets and imports from both sides, under a cap on memory and time.

    python scripts/limits.py target/release/throughline [WORD...] [--large]

It needs Linux and pyarrow. The large cases need 16 GB of disk, and a higher cap such as `--gigabytes 20`.
"""

import argparse
import gzip
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from pathlib import Path

MIB = 1 << 20
SHOW = ["datasets", "show"]
IMPORT = ["import"]
HEADER = json.dumps({"status": "success", "eval": {"model": "m", "task": "t"}})

Writer = Callable[[Path], None]


@dataclass
class Case:
    name: str
    command: list[str]
    file: str
    write: Writer
    refusal: str | None = None
    is_large: bool = False


def text(parts: Iterable[str]) -> Writer:
    def write(path: Path) -> None:
        with path.open("w") as file:
            file.writelines(parts)

    return write


def run_of(unit: str, size: int) -> Iterator[str]:
    """Yields `unit` repeated to a total of `size` characters, in parts of about 1 MiB."""
    part = unit * (MIB // len(unit))
    yield from repeat(part, size // len(part))
    yield part[: size % len(part)]


def padded(start: str, size: int, end: str = "", unit: str = " ") -> Iterator[str]:
    return chain([start], run_of(unit, size - len(start) - len(end)), [end])


def archive(members: Mapping[str, Iterable[str]]) -> Writer:
    def write(path: Path) -> None:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
            for name, parts in members.items():
                with file.open(name, "w") as member:
                    member.writelines(part.encode() for part in parts)

    return write


def gzipped(path: Path) -> None:
    path.write_bytes(gzip.compress(bytes(MIB)) * 10_000)


def table(rows: int, columns: int) -> Writer:
    header = "question,answer" + "".join(f",note {column} of many" for column in range(2, columns))
    return text(chain([header], (f"\nQ{row},seven" + ",x" * (columns - 2) for row in range(rows))))


def workbook(rows: Iterable[str], strings: Iterable[str], size: int = 0) -> Writer:
    """Returns a writer of an Excel file. With `size`, its strings are padded until it unpacks to that many bytes."""
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = f'<Relationships><Relationship Id="a" Type="{kind}/%s" Target="%s"/></Relationships>'
    header = '<row><c t="inlineStr"><is><t>question</t></is></c></row>'
    parts = {
        "_rels/.rels": link % ("officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{kind}"><sheets><sheet name="S" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link % ("worksheet", "worksheets/s.xml"),
        "xl/worksheets/s.xml": f"<worksheet><sheetData>{header}{''.join(rows)}</sheetData></worksheet>",
    }
    start = "<sst>" + "".join(f"<si><t>{string}</t></si>" for string in strings)
    left = max(0, size - sum(map(len, parts.values())) - len(start) - len("</sst>"))
    filler = chain(run_of("<si></si>", left - left % 9), [" " * (left % 9)])
    members = {name: [part] for name, part in parts.items()}
    return archive({**members, "xl/sharedStrings.xml": chain([start], filler, ["</sst>"])})


def parquet(path: Path, rows: int, repeats: int = 0, listed: int = 0, classes: int = 0) -> None:
    """Writes a Parquet file that stores a 1 MiB text once, but uses it in many rows, list members or labels."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def shared(count: int) -> object:
        return pa.DictionaryArray.from_arrays(pa.array([0] * count, pa.int32()), ["x" * MIB])

    columns = {"question": [f"Q{row}" for row in range(rows)], "label": [0] * rows}
    extra = {"note": shared(repeats)} if repeats else {}
    extra |= {"note": pa.ListArray.from_arrays([0, listed], shared(listed))} if listed else {}
    names = [f"{index}{'x' * MIB}" for index in range(classes)]
    features = {"label": {"_type": "ClassLabel", "names": names}} if classes else {}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table({**columns, **extra}, metadata=about), path, compression="zstd")


def question_cases(over: int) -> Iterator[Case]:
    """Yields a question file that exceeds each limit by `over`. With 0, each is exactly at its limit."""

    def case(name: str, file: str, write: Writer, refusal: str, is_large: bool = False) -> Case:
        return Case(f"{name} + {over}", SHOW, file, write, refusal if over else None, is_large)

    def line(**fields: object) -> Writer:
        return text([json.dumps({"question": "Q", **fields})])

    shown = '<row><c t="s"><v>0</v></c></row>'
    depth = 32 + over
    yield case("bytes in a cell", "q.csv", text(padded("question\n", 256 * MIB + over, unit="x")), "256 MiB")
    yield case("rows of CSV", "q.csv", table(1_000_000 + over, 2), "1000000 rows")
    yield case("rows of Parquet", "q.parquet", partial(parquet, rows=1_000_000 + over), "1000000 rows")
    yield case("columns", "q.csv", table(1, 1000 + over), "1000 columns")
    yield case("cells", "q.csv", table(20_000 + over, 1000), "20000000 values")
    yield case("nesting of questions", "q.json", line(deep=json.loads("[" * depth + "]" * depth)), "32 levels")
    yield case("options", "q.json", line(choices=[f"x{index}" for index in range(256 + over)]), "256 options")
    yield case("free answer", "q.json", line(answer="é" * (200 + over)), "200 characters")
    yield case("unpacked workbook", "q.xlsx", workbook([shown], ["Q"], 1024 * MIB + over), "when unpacked", True)
    count = 1023 + over
    yield case("repeated text", "q.parquet", partial(parquet, rows=count, repeats=count), "when unpacked")


def bombs() -> Iterator[Case]:
    """Yields small files that would expand to about a terabyte."""
    long, million = "x" * MIB, range(1_000_000)
    wide = "<row>" + '<c t="s"><v>0</v></c>' * 1000 + "</row>"
    columns = {"question": [f"Q{row}" for row in million], long: [0 for _ in million]}
    split = {"columns": list(columns), "data": [[f"Q{row}", 0] for row in million]}
    sheet = text(chain([f"{long},rating\n"], repeat("x\n", 1_000_000)))
    yield Case("bomb: gzip", SHOW, "q.csv", gzipped, "unpack it")
    yield Case("bomb: shared string", SHOW, "q.xlsx", workbook([wide] * 50, [long]), "when unpacked")
    yield Case("bomb: list", SHOW, "q.parquet", partial(parquet, rows=1, listed=1_000_000), "when unpacked")
    yield Case("bomb: class names", SHOW, "q.parquet", partial(parquet, rows=500_000, classes=2), "when unpacked")
    yield Case("bomb: heading of columns", SHOW, "q.json", text([json.dumps(columns)]))
    yield Case("bomb: heading of data", SHOW, "q.json", text([json.dumps(split)]))
    yield Case("bomb: heading of ratings", ["ratings", "correlate"], "r.csv", sheet, "no row has a rating")
    yield Case("bomb: open brackets", SHOW, "q.jsonl", text(repeat('{"question": np.str_(1\n', 900_000)), "line 1")


def row(doc_id: int, replies: list[str], prompt: str = "Q") -> str:
    """Returns one row of an lm-evaluation-harness log, without its closing brace."""
    arguments = {"gen_args_0": {"arg_0": prompt, "arg_1": {}}}
    fields = {"target": "7", "arguments": arguments, "resps": [replies], "filtered_resps": ["7"]}
    return json.dumps({"doc_id": doc_id, **fields, "doc": {"question": "Q"}})[:-1]


def sample(number: int) -> str:
    """Returns one sample of an Inspect log."""
    messages = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "Answer: 7"}]
    fields = {"epoch": 1, "input": "Q", "target": "7", "messages": messages, "output": {"choices": [{}]}}
    return json.dumps({"id": number, **fields})


def values_in(value: object) -> int:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return 1 + sum(map(values_in, members))


def with_zeros(line: str, values: int) -> Iterator[str]:
    """Pads a JSON line to `values` values in all. The line must end with `}}`; zeros go into the inner object."""
    zeros = values - values_in(json.loads(line)) - 1
    return chain([line[:-2], ', "many": [0'], run_of(",0", 2 * zeros - 2), ["]", line[-2:]])


def folder(path: Path, files: int, depth: int) -> None:
    inner = path.joinpath(*["a"] * depth)
    inner.mkdir(parents=True)
    (inner / "log.jsonl").write_text(row(0, ["7"]) + "}")
    for number in range(files - depth - 1):
        (path / str(number)).touch()


def log_cases(over: int) -> Iterator[Case]:
    def case(name: str, file: str, write: Writer, refusal: str, is_large: bool = False) -> Case:
        return Case(f"{name} + {over}", IMPORT, file, write, refusal if over else None, is_large)

    def evaluation(sizes: list[int]) -> Writer:
        samples = {f"samples/{number}.json": padded(sample(number), size) for number, size in enumerate(sizes)}
        return archive({"header.json": [HEADER], **samples})

    for unit in ["Add 1. ", "a\n", "好。", "the answer is a very big one, ", "\\boxed{", "*", '("Hm." ']:
        start, size = "Answer: 7", 8 * MIB + over
        reply = (start + unit * (size // len(unit.encode()))).encode()[:size].decode(errors="ignore")
        reply += " " * (size - len(reply.encode()))
        yield case(f"reply of {unit!r}", "log.jsonl", text([row(0, [reply]), "}"]), "8 MB")
    one, depth = row(0, ["7"]), 125 + over
    yield case("bytes in a row", "log.jsonl", text(padded(one, 256 * MIB + over, "}")), "256 MB")
    yield case("values in a row", "log.jsonl", text(with_zeros(one + "}", 20_000_000 + over)), "20000000 values")
    yield case("bytes in a member", "log.eval", evaluation([256 * MIB + over]), "256 MB")
    yield case("samples", "log.jsonl", text([row(0, ["7"] * (65_536 + over)), "}"]), "65536 samples")
    yield case("nesting of a log", "log.jsonl", text([one[:-1], ',"deep":', "[" * depth, "]" * depth, "}}"]), "128")
    yield case("files", "logs", partial(folder, files=100_000 + over, depth=0), "100000 files")
    yield case("folders", "logs", partial(folder, files=0, depth=8 + over), "8 folders")
    rows = (row(number, ["7"]) + "}\n" for number in range(1_000_000 + over))
    yield case("traces", "log.jsonl", text(rows), "1000000 rows", True)
    whole = padded(f'{HEADER[:-1]}, "samples": [{sample(1)}]', 16_384 * MIB + over, "}")
    yield case("bytes of JSON", "log.json", text(whole), "16 GB", True)
    kept = row(0, ["7"] * (512 + over), "Q" * (8 * MIB - 100))
    yield case("kept text", "samples_t_2026-01-31T12-00-00.jsonl", text([kept, "}"]), "4 GB", True)
    sizes = [256 * MIB] * 63 + [256 * MIB - len(HEADER) + over]
    yield case("unpacked log", "log.eval", evaluation(sizes), "16 GB", True)
    blank = chain.from_iterable(padded("", 256 * MIB, "\n") for _ in range(63))
    yield case(
        "bytes of samples", "log.jsonl", text(chain(padded(one, 256 * MIB, "}\n"), blank, " " * over)), "16 GB", True
    )


def cases() -> Iterator[Case]:
    return chain(question_cases(0), question_cases(1), bombs(), log_cases(0), log_cases(1))


def watch(pid: int) -> tuple[int, float, int]:
    """Waits for a process. Returns its exit status, its CPU seconds and its peak memory in MiB.

    The peak is read from /proc, because the one that `wait4` reports would include this script's memory.
    """
    peak = 0
    while True:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        peak = int(found[1]) >> 10 if found else peak
        ended, status, usage = os.wait4(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, peak
        time.sleep(0.02)


def attempt(case: Case, binary: str, gigabytes: int, seconds: int) -> bool:
    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (gigabytes << 30, gigabytes << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as errors:
        path = Path(home, case.file)
        case.write(path)
        variables = {"THROUGHLINE_HOME": home, "HOME": home}
        command = [binary, *case.command, str(path)]
        process = subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=errors, preexec_fn=cap)
        status, used, peak = watch(process.pid)
        errors.seek(0)
        said = errors.read()
    holds = status == 0 if case.refusal is None else status == 2 and case.refusal in said and case.file in said
    verdict = ("refused" if case.refusal else "read") if holds else f"FAILED with status {status}: {said[:200]!r}"
    print(f"{case.name:48}{used:7.1f} s{peak:7} MiB  {verdict}", flush=True)
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary")
    parser.add_argument("words", nargs="*", help="try only the cases with one of these in their names")
    parser.add_argument("--large", action="store_true", help="try the limits of several GB too")
    parser.add_argument("--gigabytes", type=int, default=4, help="of address space")
    parser.add_argument("--seconds", type=int, default=120, help="of the processor's time")
    given = parser.parse_intermixed_args()
    chosen = (case for case in cases() if any(word in case.name for word in given.words or [""]))
    chosen = (case for case in chosen if given.large or not case.is_large)
    sys.exit(not all([attempt(case, given.binary, given.gigabytes, given.seconds) for case in chosen]))


if __name__ == "__main__":
    main()
