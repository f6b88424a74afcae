"""What a tool raises to say that it did nothing, and why."""

from typing import ClassVar

from stipule._types import Status


class ToolError(Exception):
    """The tool did nothing. The model is shown the message.

    Any other exception is `INTERNAL` to the model, and leaves a write's outcome unknown.
    """

    status: ClassVar[Status] = "TOOL_ERROR"

    def __init__(self, message: str, *, field: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.retry_after = retry_after


class NotFound(ToolError):
    """What `field` names does not exist."""

    status = "NOT_FOUND"


class InvalidArgument(ToolError):
    """`field` is wrong."""

    status = "INVALID_ARGUMENT"


class FailedPrecondition(ToolError):
    """Something else must be true first."""

    status = "FAILED_PRECONDITION"


class PermissionDenied(ToolError):
    """The caller may not do this."""

    status = "PERMISSION_DENIED"


class RateLimited(ToolError):
    """There have been too many calls. Another may succeed in `retry_after` seconds."""

    status = "RATE_LIMITED"


class Unavailable(ToolError):
    """What the tool needs is down. Raise this only if nothing was sent to it."""

    status = "UNAVAILABLE"
