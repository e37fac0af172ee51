"""The reference backend computes in 8-byte numbers, but must not hold a whole tensor of bytes in them."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import tenon

SIZE = 5 << 20


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = ReduceMax(x)",
        "y = ArgMax <axis = 2> (x)",
        "y = MaxPool <kernel_shape = [1], strides = [4096]> (x)",
        "y = NonZero(x)",
    ],
)
def test_bytes_are_read_where_they_lie(nodes):
    text = f'<ir_version: 10, opset_import: ["": 21]> main (int8[1, 1, N] x) => (y) {{ {nodes} }}'
    program = tenon.load(onnx.parser.parse_model(text), backends=["reference"])
    x = np.full((1, 1, SIZE), 0, np.int8)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak_bytes()
    program.run({"x": x})
    assert peak_bytes() - before < 4 * SIZE
