"""Isolated backends from Python: the keyword, pickles, logs and Ctrl-C."""

from pathlib import Path

import pytest

PLUGINS = str(Path(__file__).resolve().parents[2] / "build/staged/tests/isolation")
PRELUDE = """
import logging, pickle, signal, sys, numpy, tenon
SEGFAULT, HANG, DAWDLE = 1000, 1004, 1008  # From tests/isolation/orders.h.
settings = {"backends": ["unruly", "reference"], "isolate": "unruly"}
def relu(program, x):
    return program.run({"x": numpy.float32([x])})["y"][0]
"""


@pytest.fixture
def script(model, python):
    model("(float[N] x) => (float[N] y) { [obeys] y = Relu(x) }")
    return lambda text: python(PRELUDE + text, TENON_PLUGIN_PATH=PLUGINS)


def test_a_pickled_program_stays_isolated(script):
    text = """
program = pickle.loads(pickle.dumps(tenon.load("m.onnx", **settings)))
try:
    relu(program, SEGFAULT)
except tenon.FailedError as error:
    print("SIGSEGV" in str(error), relu(program, 2))
try:  # The error looks for the operator among the installed plugins.
    tenon.configure(**settings)
    tenon.ops.Unheard(tenon.ones(1))
except (tenon.Error, AttributeError):
    print("libtenon_unruly" in open("/proc/self/maps").read())
"""
    assert script(text) == "True 2.0\nFalse\n"


def test_the_worker_logs_to_logging(script):
    text = """
logging.basicConfig(stream=sys.stdout, format="%(name)s %(message)s")
relu(tenon.load("m.onnx", **settings), DAWDLE)
"""
    assert script(text) == "tenon dawdling\n"


@pytest.mark.parametrize(
    "call",
    [
        "relu(program, HANG)",
        "tenon.ops.Relu(tenon.tensor([HANG + 0.0])).numpy()",
        "tenon.load('m.onnx', config={'backend': {'unruly': {'hang_in': 'create'}}}, **settings)",
    ],
)
def test_ctrl_c_ends_a_hang(script, call):
    text = f"""
tenon.configure(**settings)
program = tenon.load("m.onnx")
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    {call}
except KeyboardInterrupt:
    print(relu(program, 2))
"""
    assert script(text) == "2.0\n"
