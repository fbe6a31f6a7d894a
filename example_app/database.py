"""SQLite storage, created and seeded on first start."""

import functools
import hashlib
import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from typing import Annotated

from fastapi import Depends

from . import settings

TABLES = [
    "secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "users (name TEXT PRIMARY KEY, role TEXT NOT NULL, salt BLOB NOT NULL, password_hash BLOB NOT NULL)",
    "products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price_cents INTEGER NOT NULL, stock INTEGER NOT NULL)",
    "orders (id INTEGER PRIMARY KEY, customer TEXT NOT NULL REFERENCES users, product_id INTEGER NOT NULL"
    " REFERENCES products, quantity INTEGER NOT NULL, total_cents INTEGER NOT NULL, status TEXT NOT NULL)",
    "cards (customer TEXT NOT NULL REFERENCES users, brand TEXT NOT NULL, ends_in TEXT NOT NULL,"
    " charge_token TEXT NOT NULL)",
    "exports (id INTEGER PRIMARY KEY, owner TEXT NOT NULL REFERENCES users, csv TEXT)",
    "integrations (name TEXT PRIMARY KEY, enabled INTEGER NOT NULL, config TEXT NOT NULL)",
    "photos (product_id INTEGER PRIMARY KEY REFERENCES products, content_type TEXT NOT NULL, content BLOB NOT NULL)",
    "sales (day TEXT NOT NULL, product_id INTEGER NOT NULL REFERENCES products, units INTEGER NOT NULL)",
]
USERS = [("alice", "customer"), ("bob", "customer"), ("staff", "staff"), ("robot", "staff")]
PRODUCTS = [("Espresso cup", 900, 40), ("Hand grinder", 4500, 12), ("Pour-over kettle", 5900, 7)]
ORDERS = [("alice", 2, 1, 4500, "shipped"), ("alice", 1, 4, 3600, "open"), ("bob", 3, 1, 5900, "open")]
CARDS = [("alice", "Visa", "4242", "tok_made_up_1"), ("bob", "Mastercard", "4444", "tok_made_up_2")]
SHIPPING = {"carrier": "post", "warehouse": "Oslo", "api_key": "made-up-key-0123456789"}
# Made-up figures for each day of a year.
SALES = [
    (str(date(2025, 1, 1) + timedelta(day)), product, (day * 37 + product * 11) % 41 // product)
    for day in range(365)
    for product in (1, 2, 3)
]


def connect() -> sqlite3.Connection:
    # FastAPI may run a request's dependencies and its endpoint in different threads.
    connection = sqlite3.connect(settings.DATABASE, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    return connection


def open_database() -> Iterator[sqlite3.Connection]:
    with closing(connect()) as connection, connection:
        yield connection


# With scope="function" the commit comes before the response.
Database = Annotated[sqlite3.Connection, Depends(open_database, scope="function")]


def hash_password(password: str, salt: bytes) -> bytes:
    return hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)


@functools.cache
def secret(name: str) -> str:
    """Kept in the database so that all workers share it. The first use also seeds the shop."""
    with closing(connect()) as db, db:
        db.execute("BEGIN IMMEDIATE")
        for table in TABLES:
            db.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        if not db.execute("SELECT 1 FROM users").fetchone():
            seed(db)
        db.execute("INSERT OR IGNORE INTO secrets VALUES (?, ?)", [name, secrets.token_hex(32)])
        return db.execute("SELECT value FROM secrets WHERE name = ?", [name]).fetchone()["value"]


def signing_key() -> str:
    return secret("signing_key")


def seed(db: sqlite3.Connection) -> None:
    for name, role in USERS:
        salt = secrets.token_bytes(16)
        # The robot is an unattended agent, which signs in only at the issuer.
        password = secrets.token_hex() if name == "robot" else f"{name}-password"
        db.execute("INSERT INTO users VALUES (?, ?, ?, ?)", [name, role, salt, hash_password(password, salt)])
    db.executemany("INSERT INTO products VALUES (NULL, ?, ?, ?)", PRODUCTS)
    db.executemany("INSERT INTO orders VALUES (NULL, ?, ?, ?, ?, ?)", ORDERS)
    db.executemany("INSERT INTO cards VALUES (?, ?, ?, ?)", CARDS)
    db.executemany("INSERT INTO sales VALUES (?, ?, ?)", SALES)
    db.execute("INSERT INTO integrations VALUES ('shipping', 1, ?)", [json.dumps(SHIPPING)])
