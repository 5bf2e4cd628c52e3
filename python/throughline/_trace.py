"""One reply to one question, with its evidence and scores."""

from typing import Any

from . import _process
from ._display import Page

Answer = int | str | None
"""An option's index, a free answer, or none."""


class Trace:
    """The usual fields are attributes. `trace["NAME"]` gives any field of a JSON Lines export."""

    def __init__(self, run: str, data: dict[str, Any]) -> None:
        self.run = run
        self.data = data
        self.id: str = data["id"]
        self.model: str = data["model"]
        self.dataset: str = data["dataset"]
        self.condition: str = data["condition"]
        self.item: str = data["item"]
        self.question: str = data["question"]
        self.options: list[str] = data["options"]
        self.gold: Answer = data["gold"]
        self.answer: Answer = data["answer"]
        self.status: str | None = data["status"]
        self.text: str = data["text"]
        self.steps: list[str] = data["steps"]
        self.reasoning_kind: str | None = data["reasoning_kind"]
        self.messages: list[dict[str, Any]] = data.get("messages", [])
        self.scores: dict[str, float] = data["scores"]
        self.excluded: dict[str, str] = data["excluded"]
        self.labels: dict[str, Any] = data.get("labels", {})
        self.metadata: dict[str, Any] = data.get("metadata", {})

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def page(self, **filters: str | int) -> Page:
        """The trace's page. `step=2` selects a step, and `message=150` a message of a long transcript."""
        return Page(f"/runs/{self.run}/traces/{self.id.replace('-', '/')}", **filters)

    def __str__(self) -> str:
        return _process.read_bytes("trace", "--", self.run, self.id).decode().rstrip()

    def __repr__(self) -> str:
        return f"<Trace {self.id} of run {self.run}: {self.item}>"

    def _repr_html_(self) -> str:
        return self.page()._repr_html_()
