"""JSON values: exact numbers, dotted paths, walking a value, and CSV. Knows no schema and no route."""
