"""Results in plain words."""

import html
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class Finding:
    """One conclusion. `text` is the whole of it, and `rows` are the estimates that it rests on."""

    text: str
    subject: str
    headline: str
    detail: str
    caveats: list[str]
    conclusion: str
    test: str
    rows: list[dict[str, Any]]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        subject, headline, detail = map(html.escape, (self.subject, self.headline, self.detail))
        caveats = "".join(f"<li>{html.escape(caveat)}</li>" for caveat in self.caveats)
        # The classes keep a notebook from reading the text between two dollar signs as a formula.
        body = f"<p><small>{subject}</small><br><strong>{headline}</strong> {detail}</p><ul>{caveats}</ul>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Findings(list[Finding]):
    """A list of findings, the most important first."""

    @classmethod
    def from_json(cls, findings: list[dict[str, Any]]) -> Self:
        return cls(Finding(**{field.name: each[field.name] for field in fields(Finding)}) for each in findings)

    def __repr__(self) -> str:
        return "\n".join(f"{number}. {finding}" for number, finding in enumerate(self, 1)) or "No findings."

    def _repr_html_(self) -> str:
        return "".join(finding._repr_html_() for finding in self) or repr(self)
