"""What a user is told about a call that failed. The app's own error text is for developers, so it is not used."""

_REASONS = {
    401: "The sign-in was not accepted.",
    402: "A payment is needed first.",
    403: "Your account, or this program, is not allowed to do this.",
    404: "What it refers to was not found.",
    408: "It took too long.",
    409: "It is not possible as things stand.",
    410: "What it refers to no longer exists.",
    412: "What it refers to was changed in the meantime.",
    413: "What was sent is too large.",
    415: "What was sent is not of a kind that is accepted.",
    422: "What was sent is not valid.",
    423: "What it refers to is locked.",
    429: "There were too many requests in a short time.",
    503: "The service was not available.",
    504: "No answer came in time.",
}


def failure_reason(status: int | None) -> str:
    """One sentence on why a call failed with this HTTP status. It does not say whether anything was changed."""
    if status in _REASONS:
        return _REASONS[status]
    if status is not None and 400 <= status < 500:
        return "The request was not accepted."
    return "Something went wrong."
