"""`tenon plan`, and the sizes that commands choose when they are given no inputs."""

import re

import numpy as np
import pytest

CHAIN = "(float[N, 8] x) => (float[N, 8] y) { [one] a = Exp(x) [two] b = Neg(a) [three] y = Softmax(b) }"


def test_json_says_where_each_node_runs(tenon, faulty):
    tenon.model(CHAIN)
    plan = tenon.json("plan", "m.onnx", "--backends", "faulty,reference", "--dim", "N=4")
    assert [(step["op"], step["backend"], step["nodes"]) for step in plan["steps"]] == [
        ("Exp", "reference", ["one"]),
        ("Neg", "faulty", ["two"]),
        ("Softmax", "reference", ["three"]),
    ]
    assert "faulty" in plan["steps"][0]["reason"]
    assert plan["arena_bytes"] >= plan["live_peak_bytes"] >= 4 * 8 * 4


def test_given_inputs_decide_the_sizes(tenon, negate):
    assert tenon.json("plan", "m.onnx", "--inputs", "in")["dims"] == {"N": 2}
    assert "N=2" in tenon("plan", "m.onnx", "--inputs", "in").stdout


def test_dot_connects_the_steps_and_quotes_names(tenon):
    tenon.model(CHAIN, {"two": '"]; evil -> node; [label="\\', "x": "a\nb&amp;"})
    text = tenon("plan", "m.onnx", "--dot", "--backends", "reference").stdout
    bare = re.sub(r'"(?:[^"\\\n]|\\.)*"', "", text)
    assert '"' not in bare
    assert re.findall(r"(\w+) -> (\w+)", bare) == [
        ("input0", "step0"),
        ("step0", "step1"),
        ("step1", "step2"),
        ("step2", "output0"),
    ]


@pytest.mark.parametrize(
    ("text", "flags", "sizes"),
    [
        ("(float[B, S] x) => (y) { y = Neg(x) }", [], {"B": 1, "S": 32}),
        ("(float[B, S] x) => (y) { y = Neg(x) }", ["--dim", "B=4..8", "--dim", "S=1..16"], {"B": 4, "S": 16}),
        ("(float[B, K] x) => (y) { y = MatMul(x, table) }", [], {"B": 1, "K": 5000}),
        ("(float[N] x) => (y) { y = Reshape(x, sevens) }", [], {"N": 35}),
        (
            "(float[P] a, float[S] b, float[T] c) => (y) { t = Concat <axis = 0> (a, b) y = Add(t, c) }",
            [],
            {"P": 32, "S": 32, "T": 64},
        ),
    ],
)
def test_default_sizes_meet_the_conditions_of_the_model(tenon, text, flags, sizes):
    tenon.model(text, table=np.zeros((5000, 1), np.float32), sevens=np.int64([-1, 7]))
    assert tenon.json("plan", "m.onnx", *flags)["dims"] == sizes
    said = tenon("plan", "m.onnx", *flags).stderr
    assert all(f"{name}={size}" in said for name, size in sizes.items())


def test_an_input_of_unknown_rank_needs_data(tenon):
    tenon.model("(float[] x) => (y) { y = Neg(x) }")
    assert 'rank of input "x"' in tenon.refusal("plan", "m.onnx")


def test_every_format_looks_inside_control_flow(tenon):
    tenon.model("""(bool c, float[2] x, float[2, 2] m) => (y) {
        y = If(c) <then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { p = Det(m) b = Mul(x, p) }>
    }""")
    tenon.save("in", c=np.array(True), x=np.ones(2, np.float32), m=np.eye(2, dtype=np.float32))
    steps = tenon.json("plan", "m.onnx", "--inputs", "in")["steps"]
    assert [(step["op"], step["parent"], step["subgraph"], step["reached"]) for step in steps] == [
        ("If", None, None, True),
        ("Neg", 0, "then_branch", True),
        ("Det", 0, "else_branch", False),
        ("Mul", 0, "else_branch", False),
    ]
    assert steps[2]["backend"] == "reference"
    text = tenon("plan", "m.onnx", "--inputs", "in").stdout
    assert re.findall(r"--  +(.*)", text) == ["then_branch of step 0", "else_branch (not reached) of step 0"]
    dot = tenon("plan", "m.onnx", "--inputs", "in", "--dot").stdout
    assert dot.count("subgraph cluster") == 2
    assert {("input1", "step1"), ("step2", "step3"), ("step3", "step0"), ("step0", "output0")} <= set(
        re.findall(r"(\w+) -> (\w+)", dot)
    )
