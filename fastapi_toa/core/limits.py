"""The `limits=` setting of `include_toa`."""

from dataclasses import dataclass, fields

from .problems import ConfigurationError

_MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """Limits on what a caller may send, and on what is read from a route. Each must be above zero.

    Args:
        request_bytes: The size of a request body to the JSON-RPC or MCP endpoint.
        batch: The number of members in a batch.
        tool_result_bytes: The size of a tool's result, if it is not sent in pages.
        rpc_reply_bytes: The total size of the results of one JSON-RPC request or batch. Also the size of a response
            from which a tool cuts a page or `fields`, and of all the responses that one query reads.
        stream_seconds: The time from a response's start to its end. Also how long a query reads a route's own pages,
            and how long sign-in waits for your app.
        tool_page_bytes: The size of the text in one page of a tool's result.
        upload_bytes: The total size of the files in one upload.
        query_requests: The number of requests with which one query reads a route's own pages.
    """

    request_bytes: int = 4 * _MIB
    batch: int = 100
    tool_result_bytes: int = _MIB
    rpc_reply_bytes: int = 16 * _MIB
    stream_seconds: float = 30
    tool_page_bytes: int = 32_000
    upload_bytes: int = 50 * _MIB
    query_requests: int = 50

    @property
    def page_bytes(self) -> int:
        """The size of a page, which cannot be more than that of a whole result."""
        return int(min(self.tool_page_bytes, self.tool_result_bytes))

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, int | float) or not value > 0:
                raise ConfigurationError(f"Limits({field.name}={value!r}) is not valid. Give a number above zero.")
