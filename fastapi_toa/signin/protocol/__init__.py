"""The OAuth endpoints that clients call: registration, codes and tokens."""
