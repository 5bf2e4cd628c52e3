"""A progress bar, for a terminal or a notebook."""

import sys
from typing import Any, Self, TextIO

from tqdm import tqdm


def message_stream() -> TextIO:
    """Where progress and notes go: standard error, except in a notebook, which shows that stream as an error."""
    return sys.stdout if "ipykernel" in sys.modules else sys.stderr


class ProgressBar:
    """Appears with the first progress that it is shown, so that a quick command draws nothing."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._bar: tqdm[Any] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, share: float, text: str) -> None:
        if not self._is_enabled:
            return
        if self._bar is None:
            layout = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"
            # The text bar needs no widgets, and so works in every notebook.
            self._bar = tqdm(desc=text, total=1, bar_format=layout, leave=False, miniters=0, file=message_stream())
        self._bar.set_description_str(text, refresh=False)
        self._bar.update(share - self._bar.n)
