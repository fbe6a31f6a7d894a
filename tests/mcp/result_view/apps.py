"""An untidy app, whose results the view has to make sense of."""

import base64
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from fastapi import FastAPI, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from fastapi_toa import tool

SECRET_KEY = "k" * 32
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Customer(Camel):
    full_name: str
    zip_code: int


class Invoice(Camel):
    invoice_id: int = Field(title="Invoice number")
    customer: Customer
    amount_due: Decimal
    issued_at: datetime
    is_paid: bool
    cost_price: int = Field(title="Our own cost")


class Invoices(Camel):
    items: list[Invoice]
    total_count: int
    page: int


class Wrapped(Camel):
    message: str
    data: Invoices


INVOICES = [
    Invoice(
        invoice_id=10_001 + index,
        customer=Customer(full_name=["Ada Ames", "Bo Berg", "Émile Ek", "Zoe Zorn"][index % 4], zip_code=10115),
        amount_due=Decimal(index * 37 % 450 * 10) + Decimal("0.50"),
        issued_at=datetime(2026, 1, 1, 23, 30, tzinfo=UTC) + timedelta(days=index),
        is_paid=index % 3 == 0,
        cost_price=987_654,
    )
    for index in range(450)
]


def untidy_app(**settings):
    app = FastAPI()

    @app.get("/invoices", summary="Invoices")
    @tool(hide=["data.items.costPrice"], fixed={"tenant": "acme-tenant"})
    def invoices(tenant: str, page: int = 1, size: int = Query(25, le=100), note: str = "") -> Wrapped:
        items = INVOICES[(page - 1) * size : page * size]
        return Wrapped(message="ok", data=Invoices(items=items, total_count=len(INVOICES), page=page))

    @app.get("/events", summary="Events")
    @tool
    def events(offset: int = 0, limit: int = 20, stream: int = 0):
        """Its pages tell no total."""
        return [{"id": index, "stream": stream} for index in range(45)][offset : offset + limit]

    @app.get("/log", summary="Log")
    @tool
    def log(offset: int = 0, limit: int = Query(10, le=100)):
        """Too long for a query."""
        return {"items": [{"id": index} for index in range(offset, offset + limit)], "total": 1_000_000}

    @app.get("/payroll", summary="Payroll")
    @tool(confirm="Show the payroll?")
    def payroll(offset: int = 0, limit: int = 20):
        return {"rows": [{"pay": 1000 + index} for index in range(90)][offset : offset + limit], "total": 90}

    @app.get("/parts", summary="Parts")
    @tool
    def parts():
        body = """[
            {"partId": 9007199254740993, "name": "nut", "stock": 9007199254740993, "price": 1234.50, "year": 2024},
            {"partId": 9007199254740992, "name": "Bolt", "stock": 9007199254740992, "price": null, "year": 1999},
            {"partId": 7, "name": "%s", "stock": 12, "price": 0.1000000000000000055, "year": 2001}
        ]"""
        return Response(body % MARKUP, media_type="application/json")

    @app.get("/order", summary="An order")
    @tool
    def order():
        record = {
            "id": 12345,
            "name": "Spring order",
            "due": date(2026, 3, 1),
            "packedAt": datetime(2026, 2, 27, 9, 5),
            "created_at": 1767310200,
            "api_key": "sk-live-0123456789abcdefghijklmnop",
            "tags": ["gift", "fragile"],
            "shipTo": {"city": "Berlin", "zip": 10115},
            "lines": [{"sku": "A-1", "quantity": 1200}, {"sku": "B-2", "quantity": 3, "options": {"size": "L"}}],
            MARKUP: MARKUP,
        }
        return {"code": 0, "data": record}

    @app.get("/report", summary="Report")
    @tool
    def report(rows: int = 3):
        lines = [f'"Ek; ""É""\nNo. {index}";0{index};{index * 1500}.25\r\n' for index in range(rows)]
        return Response("Sales report\r\nname;zip;amount\r\n" + "".join(lines), media_type="text/csv")

    @app.get("/other")
    @tool
    def other(kind: str):
        if kind == "missing":
            raise HTTPException(404, f"No such thing: {MARKUP}")
        return {
            "text": Response(f"1234\n{MARKUP}", media_type="text/plain"),
            "long": Response("word " * 10_000, media_type="text/plain"),
            "image": Response(base64.b64decode(PIXEL), media_type="image/png"),
            "file": Response(b"\xff", media_type="application/pdf"),
            "nothing": Response(status_code=204),
            "null": None,
            "number": 12345,
            "empty": {"items": [], "total": 0},
            "capped": {"items": [{"id": 1}], "total": 500},
            "receipt": {"name": "Receipt", "total": 500, "lines": [{"id": 1}]},
            "words": ["pear", "apple"],
            "profit": [{"shop": "North", "profit": 300}, {"shop": "South", "profit": -100}],
            "huge_row": [{"id": 1, "body": "word " * 10_000}],
        }[kind]

    @app.delete("/invoices/{id}")
    @tool
    def delete_invoice(id: int):
        raise AssertionError("A view never writes.")

    app.state.toa = app.include_toa(**{"views": True, "secret_key": SECRET_KEY} | settings)
    return app
