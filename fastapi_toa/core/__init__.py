"""What every other package shares: problems, the caller, JSON, headers, sealing, limits and the audit log."""
