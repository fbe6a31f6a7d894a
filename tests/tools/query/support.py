"""Asks a query on every path to a tool, and requires the same answer on each."""

import json
from decimal import Decimal
from itertools import product

import jsonschema
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse

from fastapi_toa import Limits, tool
from tests.support.paths import result_in, send, use_engine
from tests.support.wire import serve

COUNT = [{"op": "count"}]


def where(field, op, value):
    return [{"field": field, "op": op, "value": value}]


def total(op, field, **more):
    return [{"op": op, "field": field, **more}]


class Tool:
    """The route named `rows` of an app. `requests` has the query strings that the app got for the latest call."""

    def __init__(self, app, limits=Limits(), **options):  # noqa: B008
        self.requests = []

        def record(inner):
            async def recorder(scope, receive, send):
                if scope.get("toa") == "mcp":
                    self.requests.append(scope["query_string"].decode())
                await inner(scope, receive, send)

            return recorder

        app.add_middleware(record)
        rule = tool(name="rows", **{"pick": True} | options)
        self.wire = serve(app, tools=lambda operation: rule, search=[], limits=limits, secret_key="k" * 32)

    def once(self, arguments=None, fields=None, *, through=None, **pick):
        """The result's JSON, with exact numbers. For an error, its problem."""
        self.requests.clear()
        options = {"pick": pick, "fields": fields}
        if through:
            params = {"name": through, "arguments": {"name": "rows", "arguments": arguments or {}, **options}}
        else:
            params = {"name": "rows", "arguments": (arguments or {}) | options}
        self.result = result_in(send(self.wire, params))
        text = self.result["content"][0]["text"]
        is_json = self.result["isError"] or "structuredContent" in self.result
        return json.loads(text, parse_float=Decimal) if is_json else text

    def __call__(self, arguments=None, fields=None, **pick):
        answers = []
        for engine, through in product([True, False], ["call_read_tool", None]):
            use_engine(self.wire, engine)
            answers.append(self.once(arguments, fields, through=through, **pick))
        assert answers[1:] == answers[:-1]
        if (schema := self.wire.tools()["rows"].get("outputSchema")) and not self.result["isError"]:
            jsonschema.validate(self.result["structuredContent"], schema)
        return answers[0]


class Answering(Tool):
    """A tool whose route returns whatever it was last given."""

    def __init__(self, **options):
        app = FastAPI()
        app.get("/rows")(lambda: self.response)
        super().__init__(app, **options)

    def ask(self, body, fields=None, **pick):
        self.response = body if isinstance(body, Response) else JSONResponse(body)
        return self.once(None, fields, **pick)

    def kept(self, cells, **pick):
        """The cells, each in a row under `x`, that a query returns."""
        answer = self.ask([{"x": cell} for cell in cells], **pick)
        assert "result" in answer, answer
        return [row["x"] for row in answer["result"]]

    def refusal(self, body, **pick):
        problem = self.ask(body, **pick)
        assert problem.get("code") == "invalid_arguments", problem
        return problem["detail"]


def csv(text, **options):
    return Response(text, **{"media_type": "text/csv"} | options)
