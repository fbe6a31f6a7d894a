"""A small orders shop, opened to RPC clients and agents with fastapi_toa."""
