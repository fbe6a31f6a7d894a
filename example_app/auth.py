"""Logging in, and the dependencies that say who may do what."""

import secrets
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Security
from fastapi.security import OAuth2PasswordBearer, OAuth2PasswordRequestForm, SecurityScopes
from jose import JWTError, jwt
from pydantic import BaseModel

from .database import Database, hash_password, signing_key

AUDIENCE = "shop-api"
SCOPES = {"orders:read": "See orders", "orders:write": "Place and change orders", "products:write": "Edit products"}

router = APIRouter(tags=["Account"])
bearer_token = OAuth2PasswordBearer("login", scopes=SCOPES)


class User(BaseModel):
    name: str
    role: Literal["customer", "staff"]


class Token(BaseModel):
    access_token: str
    token_type: str = "bearer"


def read_token(token: str) -> dict[str, Any] | None:
    required = {"require_aud": True, "require_exp": True, "require_sub": True}
    try:
        return jwt.decode(token, signing_key(), algorithms=["HS256"], audience=AUDIENCE, options=required)
    except JWTError:
        return None


def current_user(needed: SecurityScopes, token: Annotated[str, Depends(bearer_token)], db: Database) -> User:
    claims = read_token(token)
    row = claims and db.execute("SELECT name, role FROM users WHERE name = ?", [claims["sub"]]).fetchone()
    if not claims or not row:
        raise HTTPException(401, "The token is not valid", headers={"WWW-Authenticate": "Bearer"})
    if not set(needed.scopes) <= set(claims.get("scope", "").split()):
        raise HTTPException(403, f"The token needs the scope {needed.scope_str}")
    return User(**row)


def staff_only(user: Annotated[User, Depends(current_user)]) -> User:
    if user.role != "staff":
        raise HTTPException(403, "Only staff may do this")
    return user


Reader = Annotated[User, Security(current_user, scopes=["orders:read"])]
Writer = Annotated[User, Security(current_user, scopes=["orders:write"])]


@router.post("/login", summary="Log in")
def login(form: Annotated[OAuth2PasswordRequestForm, Depends()], db: Database) -> Token:
    """Trade a name and password for a token. Ask for fewer scopes to get a weaker one."""
    row = db.execute("SELECT * FROM users WHERE name = ?", [form.username]).fetchone()
    attempt = hash_password(form.password, row["salt"] if row else b"no such user")
    if not row or not secrets.compare_digest(attempt, row["password_hash"]):
        raise HTTPException(401, "Wrong name or password", headers={"WWW-Authenticate": "Bearer"})
    scope = " ".join(name for name in SCOPES if not form.scopes or name in form.scopes)
    claims = {"sub": row["name"], "aud": AUDIENCE, "scope": scope, "exp": int(time.time()) + 3600}
    return Token(access_token=jwt.encode(claims, signing_key()))


@router.get("/me", summary="Who am I")
def me(user: Annotated[User, Depends(current_user)]) -> User:
    """The name and role of the caller."""
    return user
