"""Weights that both branches of an If read, as those of a merged decoder do."""

import numpy as np
import pytest

import tenon

SIDE = 4096
LOAD = """
    import resource, sys, tenon

    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

    runtime = tenon.Runtime(config={"map_model_files": True})
    before = resident()
    program = tenon.load(sys.argv[1], runtime=runtime)
    print(resident() - before)
"""


def branches(first, second, side=SIDE):
    return f"""(bool c, float[1, {side}] x) => (y) {{
        q = Cast<to = 2>(x)
        y = If(c) <then_branch = t () => (a) {{ a = {first} }}, else_branch = e () => (b) {{ b = {second} }}>
    }}"""


@pytest.mark.parametrize(
    ("node", "shape", "dtype"),
    [
        ("MatMul(x, w)", (SIDE, SIDE // 4), np.float32),
        ("MatMulInteger(q, w)", (SIDE, SIDE), np.int8),
        (
            f"com.microsoft.MatMulNBits<K = {SIDE}, N = {2 * SIDE}, block_size = 256>(x, w, s)",
            (2 * SIDE, 16, 128),
            np.uint8,
        ),
    ],
)
def test_they_are_packed_once(model, python, node, shape, dtype):
    weights = {"w": np.ones(shape, dtype), "s": np.ones(2 * SIDE * 16, np.float32)}
    path = model(branches(node, node), imports='"": 21, "com.microsoft": 1', **weights)
    assert 0.9 < int(python(LOAD, str(path))) / weights["w"].nbytes < 1.8


def test_other_zero_points_get_a_packing_of_their_own(model):
    text = branches("MatMulInteger(q, w)", "MatMulInteger(q, w, , z)", side=4)
    program = tenon.load(model(text, w=np.full((4, 1), 3, np.int8), z=np.array(1, np.int8)))
    assert [program.run({"c": np.array(c), "x": np.ones((1, 4), np.float32)})["y"].item() for c in (True, False)] == [
        12,
        8,
    ]
