"""The exceptions. Their text is that of the C++ API and of the `tenon` program."""


class Error(Exception):
    """Any fault that Tenon reports."""


class InvalidError(Error, ValueError):
    """The model, the feed, the call or the config is at fault."""


class UnsupportedError(Error):
    """The request is valid, but this build or backend cannot serve it."""


class FailedError(Error, RuntimeError):
    """The request is valid, and serving it went wrong or was stopped."""
