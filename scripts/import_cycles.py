"""Fails if the modules of a crate import each other in a circle.

    python scripts/import_cycles.py [--edges] [CRATE_FOLDER...]

Within each folder, the files and subfolders must form layers. A module and its own submodules may use each other.
An import through a re-export counts as one from the module that defines the name. Test modules are left out.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USE = re.compile(r"^ *(pub(?:\([a-z ]+\))? )?use ([^;]+);", re.MULTILINE)

# A path from the crate's root, such as ("model", "input", "Input").
RustPath = tuple[str, ...]

# For each pair of siblings, an import that makes the first depend on the second.
Edges = dict[tuple[RustPath, RustPath], str]


def flatten(tree: str) -> Iterator[RustPath]:
    """The paths of one `use`: `a::{b, c::d}` gives (a, b) and (a, c, d)."""
    prefixes: list[RustPath] = [()]
    path: RustPath = ()
    for token in [*re.findall(r"[\w*]+|[{},]", re.sub(r" as \w+", "", tree)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in ",}":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, folder: Path) -> None:
        self.code: dict[RustPath, str] = {}
        for file in sorted((folder / "src").rglob("*.rs")):
            parts = file.relative_to(folder / "src").with_suffix("").parts
            if parts != ("main",) and "tests" not in parts:
                code = re.split(r"#\[cfg\(test\)\]\n[\w() ]*mod \w+ \{", file.read_text())[0]
                self.code[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = re.sub(r"//.*", "", code)
        # Where each name that a module imports comes from.
        self.origins: dict[RustPath, RustPath] = {
            (*module, path[-1]): path for module in self.code for path in self.imports(module)
        }

    def absolute(self, module: RustPath, path: RustPath) -> RustPath | None:
        """`None` for a path into another crate."""
        path = tuple(part for part in path if part != "self")
        if path[:1] == ("crate",):
            return path[1:]
        if path[:1] == ("super",):
            return module[:-1] + path[1:] if path[1:2] != ("super",) else self.absolute(module[:-1], path[1:])
        return module + path if module + path[:1] in self.code else None

    def imports(self, module: RustPath) -> list[RustPath]:
        code = self.code[module]
        paths = [path for _, tree in USE.findall(code) for path in flatten(tree)]
        paths += [tuple(path.split("::")) for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", code))]
        return [found for path in paths if (found := self.absolute(module, path))]

    def definer(self, path: RustPath) -> RustPath:
        """The module that defines what `path` names."""
        module = next(path[:end] for end in range(len(path), -1, -1) if path[:end] in self.code)
        name = path[: len(module) + 1]
        origin = self.origins.get(name, name)
        return module if origin == name or module == path else self.definer(origin + path[len(name) :])

    def edges(self) -> Edges:
        edges: Edges = {}
        for module in self.code:
            for path in self.imports(module):
                other = self.definer(path)
                depth = next((at + 1 for at, (a, b) in enumerate(zip(module, other, strict=False)) if a != b), 0)
                if depth:
                    edges.setdefault((module[:depth], other[:depth]), f"{'::'.join(module)} uses {'::'.join(path)}")
        return edges


def circles(edges: Edges) -> Iterator[list[str]]:
    """Each circle's imports. One of its edges is then dropped, to find the next."""
    remaining = dict(edges)
    while True:
        sorter: TopologicalSorter[RustPath] = TopologicalSorter()
        for user, used in remaining:
            sorter.add(used, user)
        try:
            sorter.prepare()
        except CycleError as error:
            pairs = list(zip(error.args[1], error.args[1][1:], strict=False))
            yield [remaining[pair] for pair in pairs]
            del remaining[pairs[-1]]
        else:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("crates", type=Path, nargs="*")
    parser.add_argument("--edges", action="store_true", help="list every dependency between siblings")
    arguments = parser.parse_args()
    found = 0
    for folder in arguments.crates or [ROOT / "app", ROOT / "server", *sorted((ROOT / "crates").iterdir())]:
        edges = Crate(folder).edges()
        if arguments.edges:
            print(*sorted(edges.values()), sep="\n")
        for imports in circles(edges):
            found += 1
            print(f"{folder.name} has a circle: {'; '.join(imports)}")
    if found:
        sys.exit(f"{found} circles of imports; move what both sides need into a module below them")


if __name__ == "__main__":
    main()
