"""Describes the API's operations as an OpenAPI document."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

from streamsr import __version__
from streamsr.web.guard import SECRET_HEADER
from streamsr.web.operation import JSON, Operation

_REFUSAL = {"description": "The request is refused or has failed, for this reason.", "content": {"text/plain": {}}}
_SECURITY = {
    "token": {"type": "http", "scheme": "bearer", "description": "A daemon that has keys needs its `http.token`."},
    "secret": {
        "type": "apiKey",
        "in": "header",
        "name": SECRET_HEADER,
        "description": "The data folder's `owner.secret`.",
    },
}


def document(operations: Sequence[Operation]) -> dict[str, Any]:
    models = [one.gives for one in operations if not isinstance(one.gives, str)]
    models += [one.takes for one in operations if one.method != "GET"]
    _, schemas = models_json_schema(
        [(one, "validation") for one in models], ref_template="#/components/schemas/{model}"
    )
    paths: dict[str, dict[str, Any]] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _described(operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamsr", "version": __version__, "description": "Later versions may add fields."},
        "servers": [{"url": "."}],
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {"schemas": schemas["$defs"], "securitySchemes": _SECURITY},
    }


def _described(operation: Operation) -> dict[str, Any]:
    gives, takes = operation.gives, operation.takes.model_json_schema()
    content = {gives: {}} if isinstance(gives, str) else _json_of(gives.__name__)
    described: dict[str, Any] = {
        "operationId": re.sub(r"\W+", "_", f"{operation.method.lower()} {operation.path}").strip("_"),
        "summary": operation.summary,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"\{(\w+)\}", operation.path)
        ],
        "responses": {"200": {"description": operation.summary, "content": content}, "default": _REFUSAL},
    }
    if operation.method == "GET":
        described["parameters"] += [
            {"name": name, "in": "query", "required": name in takes.get("required", ()), "schema": schema}
            | {"description": schema.get("description", "")}
            for name, schema in takes["properties"].items()
        ]
    else:
        described["requestBody"] = {"required": True, "content": _json_of(operation.takes.__name__)}
        described["security"] = [{"secret": []}, {"secret": [], "token": []}]
    return described


def _json_of(model: str) -> dict[str, Any]:
    return {JSON: {"schema": {"$ref": f"#/components/schemas/{model}"}}}
