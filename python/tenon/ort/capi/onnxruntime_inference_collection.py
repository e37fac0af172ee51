"""Where ONNX Runtime defines the classes that it writes in Python."""

from .. import InferenceSession, IOBinding, OrtDevice, OrtValue, copy_tensors

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session", "copy_tensors"]

Session = InferenceSession
