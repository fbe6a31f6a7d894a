"""A year of daily sales, in pages of its own. A model queries all of them in one call, or gets a link to the export."""

import csv
import io
import zipfile
from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response, Security
from pydantic import BaseModel

from fastapi_toa import tool

from .auth import staff_only
from .database import Database

router = APIRouter(prefix="/sales", tags=["Products"], dependencies=[Security(staff_only, scopes=["orders:read"])])

SALES = (
    "SELECT day, name AS product, units, units * price_cents AS revenue_cents "
    "FROM sales JOIN products ON id = product_id ORDER BY day, id"
)


class Sale(BaseModel):
    day: date
    product: str
    units: int
    revenue_cents: int


class SalesPage(BaseModel):
    items: list[Sale]
    total: int


@router.get("", summary="Daily sales")
@tool(pick=True)
def list_sales(
    db: Database, offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=500)] = 100
) -> SalesPage:
    """How many of each product were sold on each day of 2025, and their revenue at today's prices."""
    rows = db.execute(f"{SALES} LIMIT ? OFFSET ?", (limit, offset))
    (total,) = db.execute("SELECT count(*) FROM sales").fetchone()
    return SalesPage(items=[Sale(**row) for row in rows], total=total)


@router.get("/export", summary="Download the sales export", response_class=Response)
def export_sales(db: Database) -> Response:
    """A ZIP archive with a CSV spreadsheet for each month of sales."""
    sales, archive = [Sale(**row) for row in db.execute(SALES)], io.BytesIO()
    with zipfile.ZipFile(archive, "w") as folder:
        for month in range(1, 13):
            with io.TextIOWrapper(folder.open(f"2025-{month:02}.csv", "w"), newline="") as sheet:
                writer = csv.DictWriter(sheet, Sale.model_fields)
                writer.writeheader()
                writer.writerows(sale.model_dump() for sale in sales if sale.day.month == month)
    named = {"Content-Disposition": 'attachment; filename="sales-2025.zip"'}
    return Response(archive.getvalue(), headers=named, media_type="application/zip")
