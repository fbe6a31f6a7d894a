"""The catalogue: open to all, edited by staff."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Query, Security
from pydantic import BaseModel, Field

from fastapi_toa import tool

from .auth import staff_only
from .database import Database

router = APIRouter(prefix="/products", tags=["Products"])
editors = [Security(staff_only, scopes=["products:write"])]

LARGEST = 2**31
ProductId = Annotated[int, Path(title="Product number", description="The product's number", ge=1, le=LARGEST)]


class NewProduct(BaseModel):
    name: str = Field(min_length=1, description="What the catalogue calls it")
    price_cents: int = Field(gt=0, le=LARGEST, title="Price in cents", description="The price of one, in cents")
    stock: int = Field(0, ge=0, le=LARGEST, description="How many are on the shelf")


class Product(NewProduct):
    id: int = Field(title="Product number")


class Stock(BaseModel):
    stock: int = Field(ge=0, le=LARGEST, description="How many are on the shelf")


@router.get("", summary="Search products")
@tool(pick=True)
def search_products(
    db: Database, text: Annotated[str, Query(description="Part of a name; leave out for all")] = ""
) -> list[Product]:
    """Products with their price and stock. Use it to find a product's number before ordering."""
    rows = db.execute("SELECT * FROM products WHERE instr(lower(name), lower(?)) ORDER BY id", [text])
    return [Product(**row) for row in rows]


@router.get("/{id}", summary="A product")
def get_product(id: ProductId, db: Database) -> Product:
    """The price and stock of one product."""
    row = db.execute("SELECT * FROM products WHERE id = ?", [id]).fetchone()
    if not row:
        raise HTTPException(404, f"There is no product {id}")
    return Product(**row)


@router.post("", summary="Add a product", status_code=201, dependencies=editors)
def add_product(product: NewProduct, db: Database) -> Product:
    """Put a new product in the catalogue."""
    added = db.execute("INSERT INTO products VALUES (NULL, :name, :price_cents, :stock)", product.model_dump())
    return Product(id=added.lastrowid, **product.model_dump())


# As a tool this is an edit: it reads the product first, so a model that gives only a price keeps the stock.
@router.put("/{id}", summary="Change a product", dependencies=editors)
def change_product(id: ProductId, product: NewProduct, db: Database) -> Product:
    """Replace a product's name, price and stock."""
    db.execute(
        "UPDATE products SET name = :name, price_cents = :price_cents, stock = :stock WHERE id = :id",
        product.model_dump() | {"id": id},
    )
    return get_product(id, db)


@router.put("/{id}/stock", summary="Set the stock", dependencies=editors)
def set_stock(id: ProductId, counted: Stock, db: Database) -> Product:
    """Record how many of a product are on the shelf."""
    db.execute("UPDATE products SET stock = ? WHERE id = ?", [counted.stock, id])
    return get_product(id, db)
