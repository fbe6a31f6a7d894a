"""What the environment may set."""

import os

DATABASE = os.environ.get("SHOP_DATABASE", "shop.sqlite3")
RATE_LIMIT = os.environ.get("SHOP_RATE_LIMIT", "120/minute")
# With several workers, point this at Redis so that they share one count: redis://127.0.0.1:6379
RATE_STORAGE = os.environ.get("SHOP_RATE_STORAGE", "memory://")

# Set SHOP_ISSUER to have agents sign in there. SHOP_URL is where they reach the shop.
ISSUER = os.environ.get("SHOP_ISSUER")
URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8000")
