"""Operators that are written in Python."""

import runpy
import threading
from pathlib import Path

import numpy as np
import pytest

import tenon

SAMPLE = Path(__file__).resolve().parents[2] / "samples/custom_op_python/swiglu.py"
X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(3, 8)
UNARY = "x: float32 -> y: float32"


def same(x):
    return x


def expected_swiglu(x, beta=1.0):
    gate, value = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return gate / (1 + np.exp(-beta * gate)) * value


@pytest.fixture(scope="module")
def swiglu():
    return runpy.run_path(str(SAMPLE))["swiglu"]


@pytest.fixture
def load(model):
    return lambda text, **options: tenon.load(model(text, imports='"": 21, "test": 1, "example.swiglu": 1'), **options)


def test_it_takes_tensors_that_were_made_before_it_was_defined():
    x = tenon.tensor(X)
    double = tenon.custom_op("test.Double", "x: T -> y: T where T: number", shape=same)(lambda x: x * 2)
    np.testing.assert_array_equal(double(x).numpy(), X * 2)
    np.testing.assert_array_equal(tenon.ops.Double(np.int8([3])).numpy(), np.int8([6]), strict=True)
    assert "test.Double" in tenon.default_runtime().operators()


@pytest.mark.parametrize("backends", [None, ["reference"], ["foo", "reference"]])
def test_it_runs_in_a_model_whose_sizes_stay_symbolic(swiglu, load, backends):
    program = load(
        "(float[B, N] x) => (float[?, ?] y) { r = Relu(x) s = example.swiglu.SwiGLU<beta = 2.0>(r) y = Relu(s) }",
        backends=backends,
    )
    assert program.outputs[0].shape == ("B", "N // 2")
    for x in (X, X[:1, :2], X[:0]):
        np.testing.assert_allclose(program.run({"x": x})["y"], expected_swiglu(np.maximum(x, 0), 2), rtol=1e-6)
    with pytest.raises(tenon.InvalidError, match="gate and value must have one length"):
        program.run({"x": X[:, :3]})


def test_a_broken_requirement_fails_at_load_or_at_the_call(swiglu, load):
    with pytest.raises(tenon.InvalidError, match="gate and value must have one length"):
        load("(float[B, 3] x) => (float[?, ?] y) { y = example.swiglu.SwiGLU(x) }")
    with pytest.raises(tenon.InvalidError, match="gate and value must have one length"):
        swiglu(X[:, :3])
    with pytest.raises(tenon.Error, match="float32"):
        swiglu(np.int64([1, 2]))


def test_its_gradient_serves_the_tape_and_programs(swiglu, load):
    steps = np.eye(X.size).reshape(-1, *X.shape) * 1e-6
    slopes = [(expected_swiglu(X + step, 2) - expected_swiglu(X - step, 2)).sum() / 2e-6 for step in steps]
    program = load("(float[B, N] x) => (float[?, ?] y) { y = example.swiglu.SwiGLU<beta = 2.0>(x) }")
    for forward in (lambda x: swiglu(x, beta=2), program):
        x = tenon.tensor(X).requires_grad_()
        with tenon.record():
            loss = forward(x).sum()
        loss.backward()
        np.testing.assert_allclose(x.grad.numpy().ravel(), slopes, rtol=1e-4, atol=1e-5)


def test_with_no_gradient_backward_says_so():
    opaque = tenon.custom_op("test.Opaque", UNARY, shape=same)(same)
    x = tenon.tensor(X).requires_grad_()
    with pytest.raises(tenon.Error, match="gradient"), tenon.record():
        opaque(x).sum().backward()


def test_several_operands_and_their_gradients():
    def gradient(seeds, x, bias, counts):
        assert seeds[1] is None
        return seeds[0] * counts, None if bias is None else seeds[0], None

    @tenon.custom_op(
        "test.Scale",
        "x: T, bias?: T, counts: int64 -> y: T, total: int64 where T: float",
        shape=lambda x, bias, counts: (x, ()),
        gradient=gradient,
    )
    def scale(x, bias, counts):
        return x * counts + (0 if bias is None else bias), counts.sum()

    x = tenon.tensor([1.0, 2.0]).requires_grad_()
    with tenon.record():
        y, total = scale(x, None, [3, 4])
        y.sum().backward()
    assert (y.numpy().tolist(), y.dtype, total.numpy(), x.grad.numpy().tolist()) == ([3, 8], np.float32, 7, [3, 4])


def test_attributes_have_the_kinds_of_their_parameters():
    seen = []

    @tenon.custom_op("test.Attributes", UNARY, shape=lambda x, *, axes: x[: len(axes)])
    def attributes(x, *, axes: list[int], mode="fast", on=False, scale: float | None = None, table=X):
        seen.append((axes, mode, on, scale, table.shape))
        return x

    attributes(X, axes=[0, 1]).numpy()
    attributes(X, axes=[1, 0], mode="slow", on=True, scale=0.5, table=np.zeros(2)).numpy()
    assert seen == [([0, 1], "fast", False, None, (3, 8)), ([1, 0], "slow", True, 0.5, (2,))]
    with pytest.raises(tenon.InvalidError, match="axes"):
        attributes(X)


def test_sizes_from_elements_from_data_and_from_branches(load):
    @tenon.custom_op("test.Fill", "sizes!: int64 -> y: string", shape=lambda sizes: sizes)
    def fill(sizes):
        return np.full(sizes, "é")

    tenon.custom_op("test.Positive", UNARY, shape=lambda x: (None,))(lambda x: x[x > 0])
    tenon.custom_op("test.Short", UNARY, shape=lambda x: (2,) if x[0] > 2 else x)(lambda x: x[:2])
    tenon.custom_op("test.Clipped", UNARY, shape=lambda x: (tenon.Size.min(x[0], 2),))(lambda x: x[:2])
    program = load("""(float[N] x) => (string[?] a, float[?] b, float[?] c, float[?] d) {
        s = Shape(x) a = test.Fill(s) p = test.Positive(x) b = Neg(p)
        q = test.Short(x) c = Neg(q) d = test.Clipped(x) }""")
    assert (program.outputs[0].shape, program.outputs[3].shape) == (("N",), ("min(N, 2)",))
    for x in (np.float32([1, -2, 3]), np.float32([-1])):
        results = [result.tolist() for result in program.run({"x": x}).values()]
        assert results == [["é"] * len(x), (-x[x > 0]).tolist(), (-x[:2]).tolist(), x[:2].tolist()]


@pytest.mark.parametrize(
    ("shape", "kernel", "message"),
    [
        (same, lambda x: 1 / 0, r"(?s)kernel raised.*test_custom_ops.py.*1 / 0.*ZeroDivisionError"),
        (lambda x: x[5], same, r"(?s)shape rule raised.*x\[5\].*IndexError"),
        (lambda x: 3, same, "a tuple of whole sizes"),
        (lambda x: (-1,), same, "at least 0"),
        (same, lambda x: x[:1], r"gave y the shape \[1, 8\], and it must be \[3, 8\]"),
        (same, lambda x: None, "returned None for y"),
        (same, lambda x: x * 1j, "complex64 that float32 cannot hold"),
    ],
)
def test_a_fault_in_the_authors_code_is_an_error(shape, kernel, message):
    broken = tenon.custom_op("test.Broken", UNARY, shape=shape)(kernel)
    with pytest.raises(tenon.Error, match=message):
        broken(X).numpy()


def test_a_rule_that_contradicts_itself_is_caught(load):
    tenon.custom_op("test.Fickle", UNARY, shape=lambda x: x if isinstance(x[0], int) else (x[0] + 9,))(same)
    with pytest.raises(tenon.FailedError, match="was inferred as"):
        load("(float[N] x) => (float[?] y) { f = test.Fickle(x) y = Neg(f) }").run({"x": X[0]})


@pytest.mark.parametrize(
    ("name", "signature", "kernel", "message"),
    [
        ("Bare", UNARY, same, "a domain of your own"),
        ("ai.onnx.Relu", UNARY, same, "a domain of your own"),
        ("test.A", "x: float32 -> y: float", same, "one element type"),
        ("test.A", "x&: float32 -> y: float32", same, "does not write to"),
        ("test.A", "x!: float32 -> y: float32", same, "must hold integers"),
        ("test.A", UNARY, lambda x, beta: x, "attributes after a"),
        ("test.A", UNARY, lambda x, *, beta: x, 'attribute "beta" needs an annotation'),
    ],
)
def test_a_bad_definition_is_refused(name, signature, kernel, message):
    with pytest.raises((tenon.InvalidError, TypeError), match=message):
        tenon.custom_op(name, signature, shape=same)(kernel)


def test_the_kernel_may_keep_and_write_to_its_arrays():
    kept = []

    @tenon.custom_op("test.Greedy", UNARY, shape=same)
    def greedy(x):
        x += 1
        kept.append(x)
        return x

    x = tenon.tensor(X)
    y = greedy(x)
    y.wait()
    kept[0][...] = 0
    np.testing.assert_array_equal((y - x).numpy().round(), np.ones_like(X))


def test_a_new_definition_leaves_loaded_programs_as_they_were(load):
    text = "(float[N] x, float[N] z) => (float[N] y) { y = test.Step(x) }"
    step = tenon.custom_op("test.Step", UNARY, shape=same)(lambda x: x + 1)
    old, zeros = load(text), tenon.zeros(2)
    assert [step(zeros).numpy()[0] for _ in range(3)] == [1, 1, 1]
    tenon.custom_op("test.Step", UNARY, shape=same)(lambda x: x + 2)
    assert step(zeros).numpy()[0] == 2
    # Two sizes under one name need a variant, which is compiled only now.
    feeds = {"x": np.zeros(2, np.float32), "z": np.zeros(3, np.float32)}
    assert (old.run(feeds)["y"][0], load(text).run(feeds)["y"][0]) == (1, 2)


def test_it_replaces_a_contrib_operator_unless_that_plugin_is_named(python):
    script = """
        import tenon
        own = tenon.custom_op("com.microsoft.FastGelu", "x: float32 -> y: float32", shape=lambda x: x)(lambda x: x + 7)
        named = tenon.Runtime(plugins=["ort-contrib"])
        print(own([0.0]).item(), tenon.ops.FastGelu([0.0]).item(), own([0.0], runtime=named).item())
    """
    assert python(script).split() == ["7.0", "7.0", "0.0"]


def test_a_trace_saves_it_as_a_node(swiglu):
    program = tenon.trace(lambda x: swiglu(x, beta=2.0), {"x": ("float32", ["batch", 8])})
    (y,) = tenon.load(program.to_bytes()).run({"x": X}).values()
    np.testing.assert_allclose(y, expected_swiglu(X, 2), rtol=1e-6)


def test_threads_call_it_at_once(swiglu):
    results = {}

    def work(rows):
        results[rows] = [swiglu(np.tile(X, (rows, 1))) for _ in range(50)][-1].numpy()

    threads = [threading.Thread(target=work, args=(rows,)) for rows in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for rows in range(1, 5):
        np.testing.assert_allclose(results[rows], np.tile(expected_swiglu(X), (rows, 1)), rtol=1e-6)


SLOW = """
    import os, threading, time, numpy as np, tenon
    ran = []
    @tenon.custom_op("test.Slow", "x: float32 -> y: float32", shape=lambda x: x)
    def slow(x):
        time.sleep(0.01)
        os.write(1, b".")
        return x + 1
    def queue(runtime=None):
        x = tenon.zeros(4, runtime=runtime)
        for _ in range(10):
            x = slow(x)
        return x
"""


def test_exit_finishes_the_queued_calls(python):
    assert python(SLOW + "    kept = queue()").strip() == "." * 10


def test_exit_is_clean_while_a_daemon_thread_calls_it(python):
    ending = """
    def forever():
        try:
            while True:
                queue().wait()
        except tenon.Error:
            pass
    threading.Thread(target=forever, daemon=True).start()
    queue().wait()"""
    assert set(python(SLOW + ending).strip()) == {"."}


def test_a_runtime_that_is_dropped_finishes_the_queued_calls(python):
    assert python(SLOW + "    queue(tenon.Runtime()); print('over')").strip() == "." * 10 + "over"


def test_a_fork_waits_for_the_queued_calls(python):
    ending = """
    x = queue()
    if os.fork() == 0:
        os._exit(int(slow(x).numpy()[0]))
    print(os.waitstatus_to_exitcode(os.wait()[1]), slow(x).numpy()[0])"""
    assert python(SLOW + ending).strip(".\n") == "11 11.0"


def test_a_fork_that_runs_no_python_hooks_waits_too(python):
    ending = """
    import subprocess
    x = queue()
    subprocess.run(["true"], user=os.getuid(), check=True)
    print(x.numpy()[0])"""
    assert python(SLOW + ending).strip(".\n") == "10.0"


def test_a_loaded_program_keeps_a_contrib_operator_that_is_then_replaced(python, model):
    text = "(float[N] x, float[N] z) => (float[N] y) { y = com.microsoft.Gelu(x) }"
    path = model(text, imports='"": 21, "com.microsoft": 1')
    script = f"""
        import tenon
        program = tenon.load("{path}")
        tenon.custom_op("com.microsoft.Gelu", "x: float32 -> y: float32", shape=lambda x: x)(lambda x: x + 7)
        print(program.run(dict(x=[0.0], z=[0.0, 0.0]))["y"][0])
    """
    assert python(script).strip() == "0.0"
