"""Product photos. Under sign-in a model leaves the file out, and its user uploads it at a link."""

from typing import Annotated

from fastapi import APIRouter, File, HTTPException, Response, UploadFile
from pydantic import BaseModel

from .database import Database
from .products import ProductId, editors, get_product

router = APIRouter(prefix="/products/{id}/photo", tags=["Products"])

KINDS = ("image/jpeg", "image/png", "image/webp")
# Declares the kinds in OpenAPI. The upload page names them, and its file chooser offers only those.
ACCEPTED = {
    "requestBody": {"content": {"multipart/form-data": {"encoding": {"photo": {"contentType": ", ".join(KINDS)}}}}}
}


class Photo(BaseModel):
    product: str
    content_type: str
    bytes: int


@router.post("", summary="Add a product's photo", dependencies=editors, openapi_extra=ACCEPTED)
def add_photo(
    id: ProductId,
    photo: Annotated[UploadFile, File(description="The picture to show in the catalogue. A JPEG, PNG or WebP file.")],
    db: Database,
) -> Photo:
    """Show this picture in the catalogue, in place of any other."""
    product = get_product(id, db)
    if photo.content_type not in KINDS:
        raise HTTPException(415, "A photo is a JPEG, PNG or WebP picture")
    content = photo.file.read()
    if not content:
        raise HTTPException(422, "The photo is empty")
    db.execute("INSERT OR REPLACE INTO photos VALUES (?, ?, ?)", [id, photo.content_type, content])
    return Photo(product=product.name, content_type=photo.content_type, bytes=len(content))


@router.get("", summary="A product's photo", response_class=Response)
def get_photo(id: ProductId, db: Database) -> Response:
    """The picture that the catalogue shows."""
    row = db.execute("SELECT * FROM photos WHERE product_id = ?", [id]).fetchone()
    if not row:
        raise HTTPException(404, f"Product {id} has no photo")
    return Response(row["content"], media_type=row["content_type"])
