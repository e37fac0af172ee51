"""Pickles, child processes, threads, Ctrl-C, and other runtimes in the same process."""

import importlib.util
import io
import itertools
import pickle

import numpy as np
import pytest

import tenon

X = np.float32([1, -2, 3])
ENDLESS = """(float x) => (float y) { y = Loop<body = turn (int64 i, bool go, float a) => (bool on, float b) {
    on = Identity(go) b = Neg(a) }>("", yes, x) }"""
PEERS = ("torch", "onnx", "onnxruntime")
# Each set of the peers comes before Tenon once.
ORDERS = [
    (*before, "tenon", *(peer for peer in reversed(PEERS) if peer not in before))
    for count in range(len(PEERS) + 1)
    for before in itertools.combinations(PEERS, count)
]

# With so long an interval, the other thread runs only once the main one gives up the GIL of itself.
WHILE_IT_RUNS = """
import signal, sys, threading, numpy, tenon
program, x = tenon.load("m.onnx"), numpy.array(1, "float32")
tensor = tenon.tensor(x)
sys.setswitchinterval(1000)
signal.signal(signal.SIGINT, signal.default_int_handler)
def meanwhile(action):
    begun = threading.Event()
    threading.Thread(target=lambda: begun.wait() and action()).start()
    begun.set()
"""


@pytest.fixture
def endless(model):
    return model(ENDLESS, yes=np.array(True))


def test_a_program_pickles_as_its_path_and_settings(model, tmp_path, monkeypatch):
    model("(float[N] x) => (float[N] y) { at = Cast<to = 7>(x) y = Gather(w, at) }", w=np.ones(9999, np.float32))
    (tmp_path / "tenon.toml").write_text('backends = "reference"')
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(tenon.load("m.onnx", config="tenon.toml", dims={"N": 3}))
    (tmp_path / "tenon.toml").unlink()
    monkeypatch.chdir(tmp_path.parent)
    program = pickle.loads(pickled)
    assert len(pickled) < 2000
    assert {step["backend"] for step in program.plan()["steps"]} == {"reference"}
    assert program.run({"x": X})["y"].tolist() == [1, 1, 1]
    assert pickle.loads(pickled) is program


def test_a_pickle_names_nothing_private_but_its_reader(negate):
    names = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    program = tenon.load(negate, threads=1)
    things = [program, program.runtime, program.inputs, tenon.load(negate.read_bytes()), tenon.ones(1), tenon.ops.Neg]
    Noting(io.BytesIO(pickle.dumps(things))).load()
    assert {name for name in names if not name.startswith("numpy")} == {"tenon._pickles.restore", "tenon.ValueInfo"}


def test_a_pickle_never_stands_for_another_model(negate, model):
    program = tenon.load(negate)
    early = pickle.dumps(program)
    model("(float[N] x) => (float[N] y) { y = Abs(x) }", "other.onnx").replace(negate)
    with pytest.raises(tenon.InvalidError, match="not the one that the pickled Program was loaded from"):
        pickle.loads(early)
    assert pickle.loads(pickle.dumps(program)).run({"x": X})["y"].tolist() == (-X).tolist()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_run_programs_and_tensors(python, method):
    script = """
        import multiprocessing, sys, numpy, tenon
        tenon.configure(threads=2)
        w = tenon.full((256, 256), 0.5)
        inherited = w @ w

        def work(program, x):
            return float(program.run({"x": x.numpy()})["output"][0, 0]), (inherited + x @ w).max()

        if __name__ == "__main__":
            program = tenon.trace(lambda x: x @ w, {"x": ("float32", ["n", 256])})
            program.run({"x": w})
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                results = pool.starmap(work, [(program, tenon.full((256, 256), value)) for value in range(4)])
            print([(first, second.item()) for first, second in results])
    """
    assert python(script, method).strip() == str([(128.0 * value, 64 + 128.0 * value) for value in range(4)])


def test_another_thread_runs_meanwhile_and_can_cancel(endless, python):
    script = """
with tenon.cancellation() as cancel:
    meanwhile(cancel)
    try:
        program.run({"x": x})
    except tenon.FailedError as fault:
        print(fault)
"""
    assert "cancelled" in python(WHILE_IT_RUNS + script)


def test_a_run_stops_at_its_time_limit(endless):
    program = tenon.load(endless)
    with pytest.raises(tenon.FailedError, match="time limit"), tenon.cancellation(timeout=0.01):
        program.run({"x": 1})


@pytest.mark.parametrize("call", ["program.run({'x': x})", "queued.numpy()"])
def test_ctrl_c_stops_a_run(endless, python, call):
    script = f"""
queued = program(tensor) if "queued" in {call!r} else None
try:
    meanwhile(lambda: signal.raise_signal(signal.SIGINT))
    {call}
except KeyboardInterrupt:
    print("interrupted", (tensor + 1).item())
"""
    assert python(WHILE_IT_RUNS + script) == "interrupted 2.0\n"


def test_the_interpreter_exits_while_daemon_threads_call(python):
    script = """
        import threading, numpy, tenon
        x, busy = tenon.from_numpy(numpy.ones(4, "float32")), threading.Barrier(3)
        def add():
            x + x
            busy.wait()
            while True:
                x + x
        for _ in range(2):
            threading.Thread(target=add, daemon=True).start()
        busy.wait()
        print("done")
    """
    assert python(script) == "done\n"


@pytest.mark.parametrize("order", [("onnx", "tenon"), ("tenon", "onnx"), *ORDERS], ids="-".join)
def test_other_runtimes_share_the_process_in_any_order(negate, python, order):
    if not all(map(importlib.util.find_spec, order)):
        pytest.skip("one of these is not installed")
    script = f"""
        import {", ".join(order)}, numpy
        x = numpy.float32([1, -2])
        onnx.checker.check_model("m.onnx", full_check=True)
        results = [tenon.load(onnx.load("m.onnx")).run({{"x": x}})["y"]]
        if "torch" in globals():
            results += [onnxruntime.InferenceSession("m.onnx").run(None, {{"x": x}})[0], -torch.from_numpy(x)]
            image, weight = torch.ones(2, 8, 32, 32), torch.ones(8, 8, 3, 3)
            assert torch.equal(torch.from_dlpack(tenon.ops.Conv(image, weight)), torch.conv2d(image, weight))
        try:
            tenon.load(b"no model")
        except tenon.Error:
            print(all(result.tolist() == [-1, 2] for result in results))
    """
    assert python(script) == "True\n"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool"])
def test_torch_shares_memory_both_ways(dtype):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6).reshape(2, 3).to(getattr(torch, dtype))
    back = torch.from_dlpack(tenon.from_dlpack(theirs))
    assert (back.data_ptr(), back.dtype) == (theirs.data_ptr(), theirs.dtype)
    assert torch.equal(torch.from_dlpack(tenon.from_dlpack(theirs.T)), theirs.T)
