"""Walks JSON Schemas, follows paths through them, and rewrites them for hosts. Knows nothing about routes."""
