"""`tenon run`: the files that it reads and writes, held against NumPy and the onnx package."""

import os
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

RUN = ("run", "m.onnx", "--inputs", "in", "--outputs", "out")


def identity(tenon, dtype):
    name = onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(dtype)).lower()
    tenon.model(f"({name}[A, B, C] x) => ({name}[A, B, C] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("code", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "U3"])
@pytest.mark.parametrize(("version", "order", "endian"), [(1, "C", "<"), (2, "F", ">"), (3, "F", "<")])
def test_every_npy_layout_gives_the_same_result(tenon, code, version, order, endian):
    array = np.arange(24).reshape(2, 3, 4).astype(code)
    identity(tenon, array.dtype)
    with (tenon.folder / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array.astype(array.dtype.newbyteorder(endian), order), (version, 0))
    tenon("run", "m.onnx", "--input", "x=x.npy", "--outputs", "out")
    np.testing.assert_array_equal(tenon.load("out/y.npy"), array, strict=code != "U3")


def test_the_summary_lists_few_elements_and_sums_up_many(tenon, negate):
    assert tenon(*RUN).stdout == "y  float32[2]  -1 -2\n"
    tenon.save("in", x=np.float32([*range(1, 12), np.nan]))
    assert tenon(*RUN).stdout == "y  float32[12]  min -11, max -1 at 0, mean -6, 1 NaN or infinite\n"


def test_a_pb_file_feeds_the_input_that_it_names_or_else_the_next_without_a_default(tenon):
    text = "(float w, float a, float b) => (float y) { t = Sub(a, b) y = Mul(t, w) }"
    tenon.model(text, w=np.array(2, np.float32))

    def run(*feeds):
        for index, (name, value) in enumerate(feeds):
            tenon.write(f"in/input_{index}.pb", numpy_helper.from_array(np.array(value, np.float32), name))
        tenon(*RUN, "--format", "pb")
        return numpy_helper.to_array(onnx.load_tensor(tenon.folder / "out/output_0.pb"))

    assert run(("", 5), ("unknown", 1)) == 8
    assert run(("b", 5), ("a", 1)) == -8
    assert run(("a", 5), ("b", 1), ("w", 10)) == 40


def test_sequences_and_optionals_pass_through_pb_files(tenon):
    tenon.model("(seq(float[?]) s, optional(int64[1]) o) => (seq(float[?]) s, optional(int64[1]) o) {}")
    tenon.write("in/input_0.pb", numpy_helper.from_list([np.float32([1]), np.float32([2, 3])]))
    tenon.write("in/input_1.pb", numpy_helper.from_optional(None))
    assert "--format pb" in tenon.refusal(*RUN)
    tenon(*RUN, "--format", "pb")
    sequence, optional = ((tenon.folder / f"out/output_{index}.pb").read_bytes() for index in range(2))
    assert [list(each) for each in numpy_helper.to_list(onnx.SequenceProto.FromString(sequence))] == [[1], [2, 3]]
    assert numpy_helper.to_optional(onnx.OptionalProto.FromString(optional)) is None


def test_several_folders_run_in_turn_and_input_overrides_each(tenon):
    tenon.model("(float[N] a, float b) => (float[N] y) { y = Add(a, b) }")
    tenon.save("one", a=np.float32([1]), b=np.float32(100))
    tenon.save("two", a=np.float32([2, 3]))
    tenon.save(".", ten=np.float32(10))
    tenon("run", "m.onnx", "--inputs", "one", "--inputs", "two", "--input", "b=ten.npy", "--outputs", "deep/out")
    assert [list(tenon.load(f"deep/out/{turn}/y.npy")) for turn in range(2)] == [[11], [12, 13]]


def test_a_fault_in_a_later_turn_leaves_nothing_and_keeps_what_was_there(tenon, negate):
    tenon.save("wrong", x=np.float64([1]))
    said = tenon.refusal(*RUN, "--inputs", "wrong")
    assert all(words in said for words in ("wrong", '"x"', "float32", "float64"))
    tenon(*RUN, "--inputs", "in")
    tenon.save("in", x=np.float32([7]))
    tenon.refusal(*RUN, "--inputs", "wrong")
    assert list(tenon.load("out/0/y.npy")) == [-1, -2]


def test_faulty_feeds_are_named(tenon, negate):
    assert '"x"' in tenon.refusal("run", "m.onnx")
    assert 'no input "pixels"; it takes ["x"]' in tenon.refusal("run", "m.onnx", "--input", "pixels=in/x.npy")
    assert "absent.npy: cannot open" in tenon.refusal("run", "m.onnx", "--input", "x=absent.npy")
    assert "cannot read the folder absent" in tenon.refusal("run", "m.onnx", "--inputs", "absent")
    assert "absent.onnx" in tenon.refusal("run", "absent.onnx")
    tenon.save("in", X=np.float32([1]), y=np.float32([1]))
    assert (
        tenon(*RUN).stderr == 'tenon: warning: in/X.npy is not named for any input, and is ignored; did you mean "x"?\n'
    )
    tenon.write("in/input_0.pb", numpy_helper.from_array(np.float32([1])))
    assert "both input_0.pb and x.npy" in tenon.refusal(*RUN)


def test_names_from_the_model_stay_inside_the_folder_and_apart(tenon):
    names = ["../up", "a/b", "a%2Fb", "a_b", "..", "\x1b[2J", "é" * 200 + "1", "é" * 200 + "2"]
    outputs = ", ".join(f"float y{index}" for index in range(len(names)))
    nodes = " ".join(
        f"k{index} = Constant <value_float = {index}.0> () y{index} = Add(x, k{index})" for index in range(8)
    )
    rename = {"x": "in=put/0"} | {f"y{index}": name for index, name in enumerate(names)}
    tenon.model(f"(float x) => ({outputs}) {{ {nodes} }}", rename)
    tenon.save("in", **{"in=put%2F0": np.float32(0)})

    before = tenon.files()
    assert "\x1b" not in tenon(*RUN).stdout
    written = [file for file in tenon.files() if file not in before and file.is_file()]
    assert {file.parent.name for file in written} == {"out"}
    assert sorted(np.load(file) for file in written) == list(range(len(names)))
    assert tenon.load("out/a%2Fb.npy") == 1
    tenon("verify", "m.onnx", "--input", "in=put/0=in/in=put%2F0.npy", "--expect", "out")


def test_external_data_as_the_onnx_package_writes_it(tenon):
    weights = np.arange(5000, dtype=np.float32)
    model = tenon.model("(float x) => (float[5000] y) { t = Add(x, a) y = Mul(t, b) }", a=weights, b=-weights)
    onnx.save(model, tenon.folder / "m.onnx", save_as_external_data=True, location="m.data")
    tenon.save("in", x=np.float32(1))
    tenon(*RUN)
    np.testing.assert_array_equal(tenon.load("out/y.npy"), (weights + 1) * -weights)


def test_a_file_that_cannot_be_written_is_an_error(tenon, negate):
    tenon.save("in", x=np.zeros(10_000, np.float32))
    said = tenon.refusal(*RUN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "out/y.npy: cannot write" in said
    (tenon.folder / "out/y.npy").mkdir(parents=True)
    assert "out/y.npy: cannot create" in tenon.refusal(*RUN)


def test_running_out_of_memory_is_an_error(tenon):
    tenon.model("(float x, int64[1] size) => (float[?] y) { y = Expand(x, size) }")
    tenon.save("in", x=np.float32(1), size=np.int64([1 << 50]))
    assert "memory" in tenon.refusal(*RUN)


def test_an_interrupted_run_leaves_nothing(tenon, negate):
    (tenon.folder / "slow").mkdir()
    os.mkfifo(tenon.folder / "slow/x.npy")
    before = tenon.files()
    command = [tenon.program, *RUN, "--inputs", "slow"]
    # Opening the pipe waits until the program has staged its first turn and asks for the second.
    with subprocess.Popen(command, cwd=tenon.folder) as process, (tenon.folder / "slow/x.npy").open("wb"):
        assert tenon.files() != before
        process.terminate()
        assert process.wait() == -signal.SIGTERM
    assert tenon.files() == before


def test_a_replaced_result_keeps_its_mode(tenon, negate):
    tenon(*RUN)
    (tenon.folder / "out/y.npy").chmod(0o600)
    tenon(*RUN)
    assert (tenon.folder / "out/y.npy").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("first", "second", "stale"),
    [
        (["--inputs", "in"] * 2, ["--inputs", "in"], "out/2/y.npy"),
        (["--inputs", "in"], [], "out/0/y.npy"),
        ([], ["--inputs", "in"], "out/y.npy"),
        ([], ["--format", "pb"], "out/y.npy"),
        (["--format", "pb"], [], "out/output_0.pb"),
    ],
)
def test_results_of_an_earlier_run_never_stay_beside_new_ones(tenon, negate, first, second, stale):
    tenon.write("out/notes.txt", "Files of other names are no obstacle.")
    tenon(*RUN, *first)
    assert f"{stale} would stay" in tenon.refusal(*RUN, *second)
    tenon(*RUN, *first)


def test_a_name_adds_no_line_to_an_error_or_a_warning(tenon):
    tenon.model("(float[2] x) => (float[3] y) { y = Neg(x) }", {"x": "x\nforged", "y": "y\nforged"})
    tenon.write("in/stray\nforged.npy", "")
    lines = tenon.refusal(*RUN).splitlines()
    assert all(line.startswith("tenon: ") for line in lines)
    assert r'"x\nforged"' in lines[-1]
