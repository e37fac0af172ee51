"""Regions as ONNX: the checker accepts each at the opset that its backend names, and it keeps the results."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from test_onnx_nodes import CASES, as_value

import tenon

DUMPER = str(Path(__file__).resolve().parents[2] / "build/staged/tests/plugins/libtenon_dumper.so")
OPSETS = [13, 17, 18, 21, 24, 29]
X = np.random.default_rng(1).standard_normal((2, 7, 6), np.float32)


class Dumper:
    def __init__(self, folder, opset, others=("reference",), **settings):
        self.folder, self.opset = folder, opset
        table = {"opset": opset, "folder": str(folder), **settings}
        self.runtime = tenon.Runtime(threads=1, backends=[DUMPER, *others], config={"backend": {"dumper": table}})

    def load(self, model):
        """The program, and its regions with open sizes."""
        for file in self.folder.iterdir():
            file.unlink()
        program = tenon.load(model, runtime=self.runtime)
        return program, [self.checked(file.name) for file in sorted(self.folder.glob("open*.onnx"))]

    def checked(self, name):
        onnx.checker.check_model(self.folder / name, full_check=True)
        region = onnx.load(self.folder / name)
        assert {entry.domain: entry.version for entry in region.opset_import}[""] == self.opset
        return region


def parsed(text, imports='"": 23'):
    return onnx.parser.parse_model(f"<ir_version: 11, opset_import: [{imports}]> main {text}")


def ops_of(region):
    return [node.op_type for node in region.graph.node]


def sizes_of(value):
    return [size.dim_param or size.dim_value for size in value.type.tensor_type.shape.dim]


def run_elsewhere(region, *inputs):
    session = onnxruntime.InferenceSession(region.SerializeToString())
    return session.run(None, {f"input{index}": value for index, value in enumerate(inputs)})


def with_one_input(case):
    """The case with its first input alone, so that the rest give sizes as constants; None if it has a sequence."""
    inputs = as_value(list(case.data_sets[0][0]))
    if not inputs or not all(isinstance(value, np.ndarray) for value in inputs):
        return None
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for declared, value in zip(model.graph.input[1:], inputs[1:], strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
    del model.graph.input[1:]
    return model, inputs[0]


def compare_with_its_region(model, x, dumper, runtime):
    """Returns whether one region is the whole model, and so could be compared."""
    try:
        _, regions = dumper.load(model)
    except tenon.UnsupportedError:
        return False
    if len(regions) != 1 or len(regions[0].graph.input) != 1 or len(model.graph.output) != 1:
        return False
    (expected,) = tenon.load(model, runtime=runtime).run({model.graph.input[0].name: x}).values()
    got = tenon.load(regions[0], runtime=runtime).run({"input0": x})["output0"]
    assert got.dtype == expected.dtype
    got = got.reshape(expected.shape)  # The core may have kept a last Reshape.
    if "float" in got.dtype.name:
        tolerance = 1e-4 if got.dtype.itemsize > 2 else 2e-2
        np.testing.assert_allclose(got.astype(float), expected.astype(float), tolerance, tolerance)
    else:
        np.testing.assert_array_equal(got, expected)
    return True


@pytest.mark.parametrize("opset", OPSETS)
def test_a_share_of_onnxs_node_tests_keep_their_results(opset, tmp_path, subtests):
    dumper, reference = Dumper(tmp_path, opset, others=()), tenon.Runtime(threads=1, backends=["reference"])
    names = [name for name in CASES if "_expanded" not in name][OPSETS.index(opset) :: len(OPSETS)]
    compared = 0
    for name in names:
        if pair := with_one_input(CASES[name]):
            with subtests.test(name):
                compared += compare_with_its_region(*pair, dumper, reference)
    assert compared > len(names) / 3


SIZE_ARITHMETIC = """(float[N, L, 6] x) => (float[] y, int32[] sizes)
<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] five = {5}, int64[1] rest = {-1}> {
  s = Shape(x)
  n = Gather(s, zero)
  l = Gather(s, one)
  rows = Mul(n, l)
  target = Concat<axis = 0>(rows, rest)
  flat = Reshape(x, target)
  y = Relu(flat)
  less = Sub(l, five)
  half = Div(less, two)
  odd = Mod(less, two)
  low = Min(n, l)
  all = Concat<axis = 0>(half, odd, five, low)
  narrow = Cast<to = 6>(all)
  signs = Cast<to = 6>(y)
  top = ReduceMax<keepdims = 0>(signs)
  sizes = Add(narrow, top)
}"""


@pytest.mark.parametrize("opset", [13, 21])
def test_shape_arithmetic_is_inside_the_one_region_for_all_sizes(opset, tmp_path):
    dumper = Dumper(tmp_path, opset)
    program, (region,) = dumper.load(parsed(SIZE_ARITHMETIC))
    assert [sizes_of(value) for value in region.graph.input] == [["N", "L", 6]]
    for x in (X, X[:1, :2], X[:, :4]):
        expected = program.run({"x": x})
        fixed = dumper.checked("fixed.onnx")
        assert sizes_of(fixed.graph.input[0]) == list(x.shape)
        assert "Shape" not in ops_of(fixed)
        for model in (region, fixed):
            np.testing.assert_equal(run_elsewhere(model, x), [expected["y"], expected["sizes"]])


def test_a_size_that_no_input_shows_is_an_input(tmp_path):
    model = parsed("""(float[N, L, 6] x) => (float[] y) {
      s = Shape(x)
      flat = Flatten<axis = 2>(x)
      signs = Sign(flat)
      back = Reshape(signs, s)
      y = Exp(back)
    }""")
    program, (region,) = Dumper(tmp_path, 17, refuse="Sign").load(model)
    assert [sizes_of(value) for value in region.graph.input] == [["N*L", 6], [3]]
    np.testing.assert_allclose(
        run_elsewhere(region, np.sign(X).reshape(-1, 6), np.int64(X.shape))[0], np.exp(np.sign(X)), 1e-6
    )
    np.testing.assert_allclose(program.run({"x": X})["y"], np.exp(np.sign(X)), 1e-6)


@pytest.mark.parametrize(
    ("opset", "node", "is_whole"),
    [
        (20, "Gelu(x)", True),
        (19, "Gelu(x)", False),
        (17, "LayerNormalization(x, w)", True),
        (16, "LayerNormalization(x, w)", False),
        (17, "RMSNormalization(x, w)", False),
        (17, "Attention<q_num_heads = 2, kv_num_heads = 2, is_causal = 1>(x, x, x)", False),
    ],
)
def test_an_operator_that_the_opset_lacks_is_decomposed(opset, node, is_whole, tmp_path):
    model = parsed(f"(float[N, L, 6] x) => (float[] y) <float[6] w = {{1, 2, 3, 4, 5, 6}}> {{ y = {node} }}")
    program, (region,) = Dumper(tmp_path, opset).load(model)
    assert (ops_of(region) == ops_of(model)) == is_whole
    np.testing.assert_allclose(run_elsewhere(region, X)[0], program.run({"x": X})["y"], 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("node", "first_opset"),
    [
        ("Trilu(a)", 14),
        ('Pad<mode = "wrap">(a, pads)', 19),
        ("AveragePool<kernel_shape = [2], dilations = [2]>(a)", 19),
        ("MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(a)", 22),
    ],
)
def test_a_node_that_the_opset_cannot_express_is_left_out(node, first_opset, tmp_path):
    model = parsed(f"""(float[N, 7, 6] x) => (float[] y) <int64[6] pads = {{0, 0, 1, 0, 0, 1}}> {{
      a = Neg(x)
      b = {node}
      y = Abs(b)
    }}""")
    assert [ops_of(region) for region in Dumper(tmp_path, first_opset - 1).load(model)[1]] == [["Neg"], ["Abs"]]
    assert [ops_of(region) for region in Dumper(tmp_path, first_opset).load(model)[1]] == [ops_of(model)]


def test_a_plugins_operator_keeps_its_domain_unless_it_is_refused(tmp_path):
    model = parsed("(float[N] x) => (float[] y) { y = com.microsoft.QuickGelu(x) }", '"": 17, "com.microsoft": 1')
    assert ops_of(Dumper(tmp_path, 17).load(model)[1][0]) == ["QuickGelu"]
    assert "Sigmoid" in ops_of(Dumper(tmp_path, 17, refuse="QuickGelu").load(model)[1][0])


@pytest.mark.parametrize("opset", [12, 30])
def test_an_opset_that_cannot_be_written_is_refused_at_the_start(opset, tmp_path):
    with pytest.raises(tenon.Error, match=f"dumper.*opsets 13 to 29, but it asks for {opset}"):
        Dumper(tmp_path, opset)
