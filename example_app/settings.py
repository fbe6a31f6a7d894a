"""What the environment may set."""

import os
import secrets

DATABASE = os.environ.get("SHOP_DATABASE", "shop.sqlite3")
RATE_LIMIT = os.environ.get("SHOP_RATE_LIMIT", "120/minute")
# With several workers, point this at Redis so that they share one count: redis://127.0.0.1:6379
RATE_STORAGE = os.environ.get("SHOP_RATE_STORAGE", "memory://")

# Set SHOP_ISSUER to have agents sign in there. SHOP_URL is where they reach the shop.
ISSUER = os.environ.get("SHOP_ISSUER")
URL = os.environ.get("SHOP_URL", "http://127.0.0.1:8000")

# Or set SHOP_SIGNIN_STORE to have them sign in at the shop itself: sqlite:///signin.sqlite3, or a PostgreSQL URL.
SIGNIN_STORE = os.environ.get("SHOP_SIGNIN_STORE")
# Where a client may publish its description, with spaces between. Unset, SignIn's defaults hold.
CLIENT_ORIGINS = os.environ.get("SHOP_CLIENT_ORIGINS")
# The secret of the client "copilot". Unset, it is a random value that nobody knows, so that client gets no token.
COPILOT_SECRET = os.environ.get("SHOP_COPILOT_SECRET") or secrets.token_urlsafe(32)

# SHOP_FULL=1 adds saved cards, exports, integrations, photos, sales, search and views, and has the user confirm what
# cannot be undone. Sign-in includes it.
IS_FULL = os.environ.get("SHOP_FULL") == "1" or bool(SIGNIN_STORE)
# Keys with spaces between, the newest first. Unset, the shop keeps one in its database.
SECRET_KEYS = os.environ.get("SHOP_SECRET_KEYS", "").split()
