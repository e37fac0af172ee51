"""What the `tenon` program says of the CUDA backend on a machine with no driver or no device."""

import re

import pytest

REASON = re.compile(r"no NVIDIA driver is installed|no CUDA device can be used|cannot open shared object file")


@pytest.fixture(autouse=True)
def no_device(tenon, negate):
    if not (tenon.stage / "lib/tenon/libtenon_cuda.so").exists():
        pytest.skip("the CUDA backend was not built")
    tenon.environment["CUDA_VISIBLE_DEVICES"] = ""


def test_the_list_gives_the_reason(tenon):
    errors = {plugin["name"]: plugin["error"] for plugin in tenon.json("plugin", "list")["plugins"]}
    assert REASON.search(errors["cuda"])


def test_asking_for_it_fails_with_the_reason(tenon):
    assert REASON.search(tenon.refusal("run", "m.onnx", "--inputs", "in", "--backends", "cuda,reference"))


def test_an_optional_one_is_passed_over_in_one_line(tenon):
    tenon.write("c.toml", 'backends = ["cuda", "reference"]\n[backend.cuda]\noptional = true\n')
    (line,) = tenon("run", "m.onnx", "--inputs", "in", "--config", "c.toml", "--outputs", "out").stderr.splitlines()
    assert REASON.search(line)
    assert tenon.load("out/y.npy").tolist() == [-1, -2]
