"""The HTTP layer that all views share: the gateway, the outer request, CORS and batches."""
