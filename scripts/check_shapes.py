"""Checks requests to the makers' APIs, and the test server's replies, against the types in the makers' own SDKs.

It reads JSON Lines of `api`, `route`, `request` and `response`, as server/tests/product/makers.rs writes them.
"""

import json
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import anthropic.types as claude
import anthropic.types.messages as claude_batches
import openai.types as gpt
from google.genai import types as gemini
from openai.types.responses import Response, response_create_params
from pydantic import BaseModel, TypeAdapter, ValidationError


class GeminiRequest(BaseModel):
    """The SDK has a type for each part of a request's body, and none for the whole."""

    contents: list[gemini.Content]
    generationConfig: gemini.GenerationConfig  # noqa: N815
    systemInstruction: gemini.Content | None = None  # noqa: N815


# For each API and route, the type of its request and of its response.
TYPES: dict[tuple[str, str], tuple[Any, Any]] = {
    ("anthropic", "generate"): (claude.message_create_params.MessageCreateParamsNonStreaming, claude.Message),
    ("anthropic", "model"): (None, claude.ModelInfo),
    ("anthropic", "batch"): (claude_batches.BatchCreateParams, claude_batches.MessageBatch),
    ("anthropic", "result"): (None, claude_batches.MessageBatchIndividualResponse),
    ("openai-responses", "generate"): (response_create_params.ResponseCreateParamsNonStreaming, Response),
    ("openai-responses", "batch"): (gpt.BatchCreateParams, gpt.Batch),
    # The SDK has no type for a line of a batch's results. The response within it is checked under "generate".
    ("openai-responses", "result"): (None, dict),
    ("gemini", "generate"): (GeminiRequest, gemini.GenerateContentResponse),
    ("gemini", "model"): (None, gemini.Model),
}

# Anthropic's SDK lacks these, because its newer models refuse them. They go only to a model that does not think.
SAMPLING = ("temperature", "top_p", "top_k")


@cache
def adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def consume(value: object) -> None:
    """Pydantic checks the members of an `Iterable` only as they are read."""
    if isinstance(value, dict):
        value = value.values()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        for member in value:
            consume(member)


def check(exchange: dict[str, Any]) -> None:
    request = exchange["request"]
    if request and exchange["api"] == "anthropic" and "thinking" not in request:
        request = {key: value for key, value in request.items() if key not in SAMPLING}
    for kind, value in zip(TYPES[exchange["api"], exchange["route"]], [request, exchange["response"]], strict=True):
        if value is not None:
            consume(adapter(kind).validate_python(value, extra="forbid"))


def is_refused(exchange: dict[str, Any]) -> bool:
    try:
        check(exchange)
    except ValidationError:
        return True
    return False


def main() -> None:
    exchanges = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
    for exchange in exchanges:
        check(exchange)
    # A key that is misspelt within a turn must be caught, or passing would prove little.
    generated = {one["api"]: one for one in exchanges if one["route"] == "generate"}
    for api, exchange in generated.items():
        if not is_refused(json.loads(json.dumps(exchange).replace('"role"', '"rule"', 1))):
            raise SystemExit(f"the types of {api} accept a misspelt key")
    if not generated:
        raise SystemExit("no request was checked")


if __name__ == "__main__":
    main()
