"""One operation of the API. Its route, its checks and its description are all made from this."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_origin

from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from streamsr.errors import InputError

PREFIX = "/api/v1"
JSON = "application/json"


class Input(BaseModel):
    """This is what a request gives, in its query or its body. A misspelt name is refused, and not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True, slots=True)
class Operation:
    """An operation is one method on one path. A GET takes its input from the query, and a PUT from a JSON body."""

    method: str
    path: str
    summary: str
    handler: Callable[[web.Request, Any], Awaitable[web.StreamResponse]]
    gives: type[BaseModel] | str
    """This is the model of its JSON, or else its media type."""
    takes: type[Input] = Input

    def route(self) -> web.RouteDef:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                return await self.handler(request, await self._input(request))
            except InputError as error:
                raise web.HTTPBadRequest(text=str(error)) from None

        return web.route(self.method, PREFIX + self.path.replace("{camera}", "{camera:[^/]+}"), handle)

    async def _input(self, request: web.Request) -> Input:
        fields, query = self.takes.model_fields, request.query
        lists = {name for name, field in fields.items() if get_origin(field.annotation) is list}
        try:
            if self.method != "GET":
                return self.takes.model_validate_json(await request.read())
            return self.takes.model_validate({key: query.getall(key) if key in lists else query[key] for key in query})
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
                cause = f"unknown; this takes {', '.join(fields) or 'nothing'}"
            raise InputError(f"{'.'.join(map(str, problem['loc'])) or 'body'}: {cause[0].lower()}{cause[1:]}") from None
