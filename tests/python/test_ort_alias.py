"""`tenon.ort.install()` and `python -m tenon.ort`."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tenon

APP = """
import importlib.metadata, importlib.util, sys
import onnxruntime, onnxruntime.capi._pybind_state
from onnxruntime.capi import build_and_package_info
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

assert importlib.util.find_spec("onnxruntime") and importlib.util.find_spec("onnxruntime.capi")
assert importlib.metadata.version("onnxruntime") and InferenceSession is onnxruntime.InferenceSession
assert onnxruntime.capi._pybind_state.SessionOptions is onnxruntime.SessionOptions
try:
    InferenceSession("m.onnx").run(None, {"x": [[1]]})
except InvalidArgument:
    print(onnxruntime.__name__, InferenceSession("m.onnx").run(None, {"x": [1]})[0], __name__, sys.argv[1:])
"""


@pytest.fixture(params=["with ONNX Runtime", "without"])
def launch(request, negate, tmp_path):
    """Starts a Python in the model's folder, and gives what it prints."""
    search, flags = [Path(tenon.__file__).parents[1]], []
    if request.param == "without":
        search, flags = [*search, tmp_path / "packages"], ["-S"]
        search[-1].mkdir()
        for package in (np, ml_dtypes):
            (search[-1] / package.__name__).symlink_to(Path(package.__file__).parent)
    else:
        pytest.importorskip("onnxruntime")

    def run(*arguments, status=0):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, search))}
        command = [sys.executable, *flags, *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_install(launch):
    script = f"import tenon.ort\ntenon.ort.install()\ntenon.ort.install()\n{APP}"
    assert launch("-c", script) == "tenon.ort [-1.] __main__ []\n"


def test_a_script_or_a_module_runs_with_its_own_arguments_and_folder(launch, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/beside.py").touch()
    (tmp_path / "app/main.py").write_text(f"import beside\n{APP}\nsys.exit(3)")
    (tmp_path / "app/__main__.py").write_text(APP)
    expected = "tenon.ort [-1.] __main__ ['-m', '--help']\n"
    assert launch("-m", "tenon.ort", "app/main.py", "-m", "--help", status=3) == expected
    assert launch("-m", "tenon.ort", "-m", "app", "-m", "--help") == expected
    assert launch("-m", "tenon.ort", status=2).startswith("usage:")
    assert "there is no file absent.py" in launch("-m", "tenon.ort", "absent.py", status=1)


def test_the_processes_of_a_program_get_tenon_too(python, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("MARK = 'kept'")
    (tmp_path / "app.py").write_text(
        """if True:
        import multiprocessing, sys

        def ask():
            was_loaded = "tenon" in sys.modules
            from onnxruntime.capi.onnxruntime_pybind11_state import Fail
            import onnxruntime, sitecustomize
            return onnxruntime.__name__, was_loaded, sitecustomize.MARK

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(*pool.apply(ask))
        """
    )
    script = """
        import os, subprocess, sys
        os.environ["PYTHONPATH"] += os.pathsep + os.path.abspath("site")
        subprocess.run([sys.executable, "-m", "tenon.ort", "app.py"], check=True)
    """
    assert python(script) == "tenon.ort False kept\n"


def test_onnxruntimes_own_quantizer_runs_on_tenon(python, model):
    pytest.importorskip("onnxruntime")
    model("(float[1, 2] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=np.float32([[1, 0], [0, -1]]))
    script = """
        import sys, numpy, tenon.ort
        tenon.ort.install()
        from onnxruntime import InferenceSession, quantization

        class Reader(quantization.CalibrationDataReader):
            feeds = iter([{"x": numpy.float32([[-4, 4]])}])
            def get_next(self):
                return next(self.feeds, None)

        quantization.quantize_static("m.onnx", "q.onnx", Reader())
        print(InferenceSession("q.onnx").run(None, {"x": [[-1, 2]]})[0].round(1))
        print("onnxruntime_pybind11_state" in open("/proc/self/maps").read())
    """
    assert python(script) == "[[-1. -2.]]\nFalse\n"


def test_a_late_install_warns(python):
    pytest.importorskip("onnxruntime")
    script = """
        import warnings, onnxruntime, tenon.ort
        with warnings.catch_warnings(record=True) as caught:
            tenon.ort.install()
        import onnxruntime
        print(onnxruntime is tenon.ort, "imported already" in str(caught[0].message))
    """
    assert python(script) == "True True\n"
