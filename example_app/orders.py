"""Orders: customers see and change their own, staff all of them."""

import sqlite3
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Security
from pydantic import BaseModel, Field

from fastapi_toa import tool

from . import settings
from .auth import Reader, User, Writer, current_user, staff_only
from .database import Database
from .products import LARGEST, get_product

router = APIRouter(prefix="/orders", tags=["Orders"])

Status = Literal["open", "shipped", "cancelled", "refunded"]


class NewOrder(BaseModel):
    product_id: int = Field(ge=1, le=LARGEST, title="Product number", description="The product's number")
    quantity: int = Field(1, ge=1, le=100, description="How many")


class Order(BaseModel):
    # A field's title is its label in a confirmation and in the activity list.
    id: int = Field(title="Order number")
    customer: str
    title: str = Field(title="Order", description="What was ordered, and its price")
    product_id: int = Field(title="Product number")
    quantity: int
    total_cents: int = Field(title="Total in cents")
    status: Status


def as_order(row: sqlite3.Row, db: Database) -> Order:
    product = get_product(row["product_id"], db)
    return Order(**row, title=f"{row['quantity']} x {product.name} for ${row['total_cents'] / 100:,.2f}")


def own_order(
    id: Annotated[int, Path(title="Order number", description="The order's number", ge=1, le=LARGEST)],
    user: Annotated[User, Depends(current_user)],
    db: Database,
) -> Order:
    row = db.execute("SELECT * FROM orders WHERE id = ?", [id]).fetchone()
    if not row:
        raise HTTPException(404, f"There is no order {id}")
    if row["customer"] != user.name and user.role != "staff":
        raise HTTPException(403, {"code": "not_your_order", "message": f"Order {id} is another customer's"})
    return as_order(row, db)


OrderToRead = Annotated[Order, Security(own_order, scopes=["orders:read"])]
OrderToChange = Annotated[Order, Security(own_order, scopes=["orders:write"])]
staff = [Security(staff_only, scopes=["orders:write"])]


def move(order: Order, db: Database, before: Status, after: Status) -> Order:
    if not db.execute("UPDATE orders SET status = ? WHERE id = ? AND status = ?", [after, order.id, before]).rowcount:
        raise HTTPException(409, {"code": "wrong_status", "message": f"Order {order.id} is not {before}"})
    return order.model_copy(update={"status": after})


@router.get("", summary="List orders")
@tool(pick=True)
def list_orders(
    user: Reader, db: Database, status: Annotated[Status | None, Query(description="Only these orders")] = None
) -> list[Order]:
    """The caller's orders, oldest first. Staff see every customer's."""
    rows = db.execute(
        "SELECT * FROM orders WHERE (customer = :name OR :role = 'staff') AND status = ifnull(:status, status)",
        user.model_dump() | {"status": status},
    )
    return [as_order(row, db) for row in rows]


@router.get("/{id}", summary="An order")
@tool
def get_order(order: OrderToRead) -> Order:
    """The status and total of one order."""
    return order


@router.post("", summary="Place an order", status_code=201)
@tool(destructive=False)
def place_order(new: NewOrder, user: Writer, db: Database) -> Order:
    """Order a product for the caller, if enough are in stock."""
    product = get_product(new.product_id, db)
    taken = db.execute(
        "UPDATE products SET stock = stock - :quantity WHERE id = :product_id AND stock >= :quantity", new.model_dump()
    )
    if not taken.rowcount:
        raise HTTPException(409, {"code": "out_of_stock", "message": f"Only {product.stock} are left"})
    values = [user.name, product.id, new.quantity, product.price_cents * new.quantity]
    row = db.execute("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, 'open') RETURNING *", values).fetchone()
    return as_order(row, db)


@router.post("/{id}/cancel", summary="Cancel an order")
@tool(confirm="Cancel order {id}?" if settings.IS_FULL else False, preview=settings.IS_FULL)
def cancel_order(order: OrderToChange, db: Database) -> Order:
    """Cancel an order that has not shipped, and put its goods back in stock."""
    cancelled = move(order, db, "open", "cancelled")
    db.execute("UPDATE products SET stock = stock + ? WHERE id = ?", [order.quantity, order.product_id])
    return cancelled


@router.post("/{id}/ship", summary="Ship an order", dependencies=staff)
def ship_order(order: OrderToChange, db: Database) -> Order:
    """Mark an open order as shipped."""
    return move(order, db, "open", "shipped")


# Only OAuth can tell a person from a machine.
@router.post("/{id}/refund", summary="Refund an order", dependencies=staff)
@tool(
    person_only=bool(settings.ISSUER),
    confirm="Refund order {id}?" if settings.IS_FULL else False,
    preview=settings.IS_FULL,
)
def refund_order(order: OrderToChange, db: Database) -> Order:
    """Give the money for a shipped order back to its customer."""
    return move(order, db, "shipped", "refunded")
