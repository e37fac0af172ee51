"""ONNX Runtime's exception classes, and which of them stands for each of Tenon's faults."""

from __future__ import annotations

from typing import ClassVar, Self

from .._errors import Error, InvalidError, UnsupportedError


class StatusError(Exception):
    """A fault with one of ONNX Runtime's status codes."""

    _status: ClassVar[str]

    @classmethod
    def saying(cls, reason: object) -> Self:
        """Some apps look for the status in the text."""
        return cls(f"[ONNXRuntimeError] : {cls._status} : {reason}")


class Fail(StatusError):
    _status = "1 : FAIL"


class InvalidArgument(StatusError):
    _status = "2 : INVALID_ARGUMENT"


class NoSuchFile(StatusError):
    _status = "3 : NO_SUCHFILE"


class NoModel(StatusError):
    _status = "4 : NO_MODEL"


class EngineError(StatusError):
    _status = "5 : ENGINE_ERROR"


class RuntimeException(StatusError):
    _status = "6 : RUNTIME_EXCEPTION"


class InvalidProtobuf(StatusError):
    _status = "7 : INVALID_PROTOBUF"


class ModelLoaded(StatusError):
    _status = "8 : MODEL_LOADED"


class NotImplemented(StatusError):
    _status = "9 : NOT_IMPLEMENTED"


class InvalidGraph(StatusError):
    _status = "10 : INVALID_GRAPH"


class EPFail(StatusError):
    _status = "11 : EP_FAIL"


class ModelLoadCanceled(StatusError):
    _status = "12 : MODEL_LOAD_CANCELED"


class ModelRequiresCompilation(StatusError):
    _status = "13 : MODEL_REQUIRES_COMPILATION"


class NotFound(StatusError):
    _status = "14 : NOT_FOUND"


# For the next three, ONNX Runtime's class depends on which of its checks or kernels meets the fault. Each is all of
# those classes, so that an app's `except` catches what it would there.


class InvalidModel(InvalidGraph, Fail):
    """The model breaks a rule of ONNX."""


class UnsupportedModel(NotImplemented, InvalidGraph, Fail):
    """An operator is unknown, or has no kernel."""


class InvalidOperands(Fail, InvalidArgument):
    """The feeds fit the model's inputs, but a node refuses what it gets."""


def load_fault(fault: Error) -> StatusError:
    if isinstance(fault, UnsupportedError):
        return UnsupportedModel.saying(fault)
    if not isinstance(fault, InvalidError):
        return Fail.saying(fault)
    is_unreadable = any(words in str(fault) for words in ("the file is not an ONNX model", "the file is truncated"))
    return (InvalidProtobuf if is_unreadable and "external data" not in str(fault) else InvalidModel).saying(fault)


def run_fault(fault: Error) -> StatusError:
    if isinstance(fault, InvalidError):
        is_about_a_name = str(fault).startswith(('input "', 'output "', "the model has no "))
        return (InvalidArgument if is_about_a_name else InvalidOperands).saying(fault)
    return (NotImplemented if isinstance(fault, UnsupportedError) else Fail).saying(fault)
