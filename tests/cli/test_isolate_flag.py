"""The program with isolated backends."""

from pathlib import Path

import numpy as np
import pytest

UNRULY = Path(__file__).resolve().parents[2] / "build/staged/tests/isolation/libtenon_unruly.so"
ISOLATING = ("--backends", f"{UNRULY},reference", "--isolate", "unruly")
SEGFAULT = 1000  # From tests/isolation/orders.h.


@pytest.fixture(autouse=True)
def relu(tenon):
    tenon.model("(float[N] x) => (float[N] y) { [obeys] y = Relu(x) }")
    tenon.save("in", x=np.float32([-1, 2]))


def test_a_crash_is_an_error_and_leaves_no_file(tenon):
    tenon.save("bad", x=np.float32([SEGFAULT]))
    said = tenon.refusal("run", "m.onnx", "--inputs", "bad", "--outputs", "out", *ISOLATING)
    assert 'the isolated backend "unruly" crashed with SIGSEGV in node "obeys" (Relu)' in said


def test_the_other_commands_take_an_isolated_backend(tenon):
    (step,) = tenon.json("plan", "m.onnx", "--inputs", "in", *ISOLATING)["steps"]
    assert (step["op"], step["backend"], step["kernel"]) == ("Region", "unruly", "isolated")
    tenon("verify", "m.onnx", "--inputs", "in", *ISOLATING)
    tenon("verify", "m.onnx", "--inputs", "in", "--isolate", "cpu-onednn,reference")


def test_plugin_list_survives_a_backend_that_crashes_as_it_starts(tenon):
    def listed(*words):
        plugins = tenon.json("plugin", "list", *ISOLATING, *words)["plugins"]
        return next(plugin for plugin in plugins if plugin["name"] == "unruly")

    sound = listed()
    assert (sound["isolated"], sound["error"]) == (True, None)
    assert "c.Repeat" in sound["operators"]
    tenon.write("t.toml", '[backend.unruly]\ncrash_in = "start"')
    assert "SIGSEGV" in listed("--config", "t.toml")["error"]
