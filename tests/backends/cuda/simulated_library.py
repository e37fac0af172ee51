"""A small tensor library on the simulated GPUs, with streams of its own, that speaks DLPack as PyTorch does.

The simulation does queued work only when something waits for it, so a missing wait shows as a wrong answer.
"""

import ctypes as c
from pathlib import Path

import numpy as np

PLUGIN = Path(__file__).resolve().parents[3] / "build/staged/tests/backends/cuda/simulation/libtenon_cuda-on-host.so"
CUDA, LEGACY_STREAM = 2, 1
UPLOAD, ON_DEVICE = 1, 3


def fields(**types):
    return list(types.items())


def function(*arguments):
    return c.CFUNCTYPE(c.c_int, *arguments)


class AppCalls(c.Structure):
    _fields_ = fields(
        plugin=c.c_void_p * 5,
        get_device=function(c.c_void_p),
        set_device=function(c.c_int),
        allocate=function(c.c_void_p, c.c_size_t),
        free=function(c.c_void_p),
        copy=function(c.c_void_p, c.c_void_p, c.c_size_t, c.c_int, c.c_void_p),
        create_stream=function(c.c_void_p, c.c_uint),
        destroy_stream=function(c.c_void_p),
        wait=function(c.c_void_p),
        counts=c.CFUNCTYPE(c.POINTER(c.c_int64)),
    )


class Handshake(c.Structure):
    _fields_ = fields(versions=c.c_uint32 * 5, plugin=c.POINTER(AppCalls))


class ManagedTensor(c.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = fields(
        version=c.c_uint32 * 2,
        context=c.c_void_p,
        deleter=c.PYFUNCTYPE(None, c.c_void_p),
        flags=c.c_uint64,
        data=c.c_void_p,
        device=c.c_int32 * 2,
        rank=c.c_int32,
        code=c.c_uint8,
        bits=c.c_uint8,
        lanes=c.c_uint16,
        shape=c.POINTER(c.c_int64),
        strides=c.POINTER(c.c_int64),
        byte_offset=c.c_uint64,
    )


NAME, USED_NAME = b"dltensor_versioned", b"used_dltensor_versioned"
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(("PyCapsule_New", c.pythonapi))
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))
rename_capsule = c.PYFUNCTYPE(c.c_int, c.py_object, c.c_char_p)(("PyCapsule_SetName", c.pythonapi))
#: By address, what each capsule that has not been deleted refers to.
exported = {}
delete_exported = dict(ManagedTensor._fields_)["deleter"](exported.__delitem__)


class Library:
    def __init__(self):
        handshake = Handshake()
        c.CDLL(str(PLUGIN)).tenon_plugin_entry(c.byref(handshake), None)
        self.cuda = handshake.plugin.contents

    def waits(self):
        """How often the host has blocked on work that was not yet done."""
        return self.cuda.counts()[0]

    def stream(self):
        made = c.c_void_p()
        assert self.cuda.create_stream(c.byref(made), 0) == 0
        return made.value

    def array(self, values, stream=LEGACY_STREAM, device=0):
        values, address = np.array(values, np.float32), c.c_void_p()
        assert self.cuda.set_device(device) == self.cuda.allocate(c.byref(address), max(values.nbytes, 1)) == 0
        array = Array(self, address.value, values.shape, [stride // 4 for stride in values.strides], stream, device)
        array.write(values)
        assert self.cuda.set_device(0) == 0
        return array

    def from_dlpack(self, source, stream=LEGACY_STREAM, **options):
        capsule = source.__dlpack__(max_version=(1, 1), **{"stream": stream} | options)
        managed = ManagedTensor.from_address(capsule_pointer(capsule, NAME))
        rename_capsule(capsule, USED_NAME)
        assert (*managed.device,) == source.__dlpack_device__() and (managed.code, managed.bits) == (2, 32)
        sizes = managed.shape[: managed.rank], managed.strides[: managed.rank]
        array = Array(self, managed.data + managed.byte_offset, *sizes, stream, managed.device[1])
        array.flags, array.release = managed.flags, lambda: managed.deleter(c.addressof(managed))
        return array


class Array:
    """Of float32. Its work is queued on its stream."""

    def __init__(self, library, address, shape, strides, stream, device):
        self.cuda, self.address, self.shape, self.strides = library.cuda, address, tuple(shape), tuple(strides)
        self.stream, self.device, self.offset, self.flags = stream, device, 0, 0
        self.streams_given = []

    def write(self, values):
        values = np.array(values, np.float32)
        assert self.cuda.copy(self.address, values.ctypes.data, values.nbytes, UPLOAD, self.stream) == 0

    def copy_to(self, target):
        assert self.cuda.copy(target.address, self.address, 4 * int(np.prod(self.shape)), ON_DEVICE, self.stream) == 0

    def read(self):
        """The simulation's memory is the host's."""
        assert self.cuda.wait(self.stream) == 0
        return np.ctypeslib.as_array(c.cast(self.address, c.POINTER(c.c_float)), self.shape).tolist()

    def view_like(self, view, whole):
        """Becomes the part of itself that one NumPy array is of another."""
        self.shape, self.strides = view.shape, [stride // 4 for stride in view.strides]
        self.offset = view.ctypes.data - whole.ctypes.data
        return self

    def __dlpack_device__(self):
        return CUDA, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams_given.append(stream)
        if stream != self.stream:
            self.cuda.wait(self.stream)
        shape, strides = ((c.c_int64 * len(self.shape))(*side) for side in (self.shape, self.strides))
        described = self.address, self.__dlpack_device__(), len(self.shape), 2, 32, 1, shape, strides, self.offset
        managed = ManagedTensor((1, 1), None, delete_exported, self.flags, *described)
        exported[c.addressof(managed)] = managed, self
        return new_capsule(c.addressof(managed), NAME, None)
