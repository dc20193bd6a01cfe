"""Additions to the OpenAPI document: examples, and what the middleware adds to every route."""

import json
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from compilewatch_server.web.middleware.problems import MEDIA_TYPE
from compilewatch_server.web.schemas import Problem

DESCRIPTION = """\
Known `torch.compile` bugs, and what every PyTorch nightly and release does with them.

Reads are open. Writes need a bearer token, from `compilewatch token create NAME`.
A list is `{"items": [...], "next": cursor or null}`. Errors are RFC 9457 problem documents.
"""

_MEANINGS = {
    "400": "The body cannot be parsed.",
    "401": "The token is missing, unknown or revoked.",
    "403": "The token lacks the scope.",
    "404": "Something that the request names does not exist.",
    "409": "It cannot be done to the thing as it now stands.",
    "413": "The body is too large.",
    "422": "A parameter or the body is not valid.",
    "429": "Too many requests.",
    "502": "GitHub did not give what was asked of it.",
    "503": "The database is unavailable.",
}
_RETRY = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_TAG = {"ETag": {"description": "Send it back as `If-None-Match`.", "schema": {"type": "string"}}}
_LINK = {"Link": {"description": "For CSV, the next page if there is one.", "schema": {"type": "string"}}}
_FORMAT = {"name": "format", "in": "query", "schema": {"type": "string", "enum": ["json", "csv"]}}

Document = dict[str, Any]


def complete(document: Document) -> Document:
    examples = json.loads(files(__package__).joinpath("examples.json").read_text())
    shapes = document["components"]["schemas"]
    shapes["Problem"] = Problem.model_json_schema(mode="serialization")
    del shapes["HTTPValidationError"], shapes["ValidationError"]
    for name, example in examples["schemas"].items():
        shapes[name]["examples"] = [example]
    for path in document["paths"].values():
        for method, operation in path.items():
            for parameter in operation.get("parameters", []):
                if parameter["required"] and parameter["name"] in examples["parameters"]:
                    parameter.setdefault("example", examples["parameters"][parameter["name"]])
            _add_problems(operation)
            if method == "get":
                _add_representations(operation, shapes)
    return document


def _add_problems(operation: Document) -> None:
    responses, has_body = operation["responses"], "requestBody" in operation
    statuses = {"422", "429", "503", *(status for status in responses if status >= "400")}
    if has_body:
        statuses |= {"400", "413"}
    if has_body or any(parameter["required"] for parameter in operation.get("parameters", [])):
        statuses.add("404")
    if "security" in operation:
        statuses |= {"401", "403"}
    for status in sorted(statuses):
        declared = responses.pop(status, {})
        meaning = _MEANINGS.get(status) or declared["description"]
        example = Problem(title=HTTPStatus(int(status)).phrase, status=int(status), detail=meaning)
        document = {"schema": {"$ref": "#/components/schemas/Problem"}, "example": example.model_dump()}
        responses[status] = {"description": meaning, "content": {MEDIA_TYPE: document}}
        if status in ("429", "503"):
            responses[status]["headers"] = _RETRY


def _add_representations(operation: Document, shapes: Document) -> None:
    success = operation["responses"]["200"]
    success["headers"] = _TAG
    operation["responses"]["304"] = {"description": "It still has the tag in `If-None-Match`."}
    reference = success.get("content", {}).get("application/json", {}).get("schema", {}).get("$ref", "")
    if {"items", "next"} <= shapes.get(reference.rpartition("/")[2], {}).get("properties", {}).keys():
        operation.setdefault("parameters", []).append(_FORMAT)
        success["content"]["text/csv"] = {"schema": {"type": "string"}}
        success["headers"] = _TAG | _LINK
