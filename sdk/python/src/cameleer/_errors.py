class CameleerError(Exception):
    """The function was not run now. The message is written for a model to read."""


class Refused(CameleerError):
    """The call is denied, switched off, invalid or over a limit, or the same call still runs."""


class ApprovalRequired(CameleerError):
    """The call waits for a person. Make it again later."""

    def __init__(self, message: str, handle: str = "") -> None:
        super().__init__(message)
        self.handle = handle


class AlreadyDone(CameleerError):
    """The same call has had its effect, and its result is lost."""


class Unreachable(CameleerError):
    """Cameleer gave no answer."""


class NoEffect(Exception):
    """Raise it to say that a function has failed before its effect, so that it may be tried again."""
