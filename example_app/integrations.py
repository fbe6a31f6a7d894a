"""The settings with which the shop calls other services. Each is a free-form map that also holds a credential."""

import json
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Security
from pydantic import BaseModel, Field

from .auth import staff_only
from .database import Database

router = APIRouter(
    prefix="/integrations", tags=["Integrations"], dependencies=[Security(staff_only, scopes=["products:write"])]
)

Name = Annotated[str, Path(description="The service, such as shipping")]


class Integration(BaseModel):
    enabled: bool = Field(True, description="Whether the shop calls this service")
    config: dict[str, str] = Field({}, description="The service's own settings")


@router.get("/{name}", summary="An integration's settings")
def get_integration(name: Name, db: Database) -> Integration:
    """The settings for a service such as shipping."""
    row = db.execute("SELECT * FROM integrations WHERE name = ?", [name]).fetchone()
    if not row:
        raise HTTPException(404, f"There is no integration {name}")
    return Integration(enabled=row["enabled"], config=json.loads(row["config"]))


# This replaces the whole map. As a tool it is an edit, so a model can change one key and keep the API key.
@router.post("/{name}/update", summary="Change an integration's settings")
def update_integration(name: Name, integration: Integration, db: Database) -> Integration:
    """Replace the settings for a service such as shipping."""
    values = [integration.enabled, json.dumps(integration.config), name]
    db.execute("UPDATE integrations SET enabled = ?, config = ? WHERE name = ?", values)
    return get_integration(name, db)
