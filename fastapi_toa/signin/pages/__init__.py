"""The pages that a user sees: login, consent, approvals, file links and connected agents."""
