"""The exceptions. Their text is that of the C++ API and of the `tenon` program."""


class Error(Exception):
    """Any fault that Tenon reports."""

    __module__ = "tenon"


class InvalidError(Error, ValueError):
    """The model, the feed, the call or the config is at fault."""

    __module__ = "tenon"


class UnsupportedError(Error):
    """The request is valid, but this build or backend cannot serve it."""

    __module__ = "tenon"


class FailedError(Error, RuntimeError):
    """The request is valid, and serving it went wrong or was stopped."""

    __module__ = "tenon"
