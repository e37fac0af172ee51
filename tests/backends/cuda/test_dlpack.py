"""DLPack passes CUDA tensors both ways with no copy, on the simulated GPUs."""

import gc

import numpy as np
import onnx
import pytest
from simulated_library import LEGACY_STREAM, PLUGIN, Library, exported

import tenon
from tenon import ops

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="the CUDA backend is not built")
GPU = "cuda-on-host"
READ_ONLY, IS_COPIED = 1, 2


@pytest.fixture
def library():
    return Library()


@pytest.fixture
def runtime():
    made = tenon.Runtime(backends=[PLUGIN, "reference"])
    yield made
    made.wait()


@pytest.fixture
def program(runtime):
    text = "g (float[n] x) => (float[n] y) { a = Softmax(x) b = Add(x, x) m = ReduceSum(a) y = Mul(b, m) }"
    return tenon.load(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}'), runtime=runtime)


@pytest.mark.parametrize("is_lent", [False, True])
def test_both_sides_use_one_memory_in_order_and_the_host_never_waits(library, runtime, is_lent):
    stream = library.stream() if is_lent else LEGACY_STREAM
    theirs = library.array([1, 2], stream)
    with tenon.lent_stream(stream if is_lent else 0, GPU, runtime=runtime):
        waits = library.waits()
        ours = tenon.from_dlpack(theirs, runtime=runtime)
        theirs.write([3, 4])
        squares = ours * ours
        theirs.write([5, 6])
        ours += squares
        back = library.from_dlpack(squares, stream)
        again = library.from_dlpack(ours, stream)
    assert (library.waits(), theirs.streams_given, ours.device) == (waits, [stream], f"{GPU}:0")
    assert (back.read(), theirs.read(), again.address) == ([9, 16], [14, 22], theirs.address)
    back.write([0, 7])
    library.cuda.wait(stream)
    assert squares.tolist() == [0, 7]
    back.release(), again.release()


def test_their_memory_is_kept_until_the_device_has_read_it_and_no_longer(library, runtime):
    def is_held():
        gc.collect()
        return any(array is theirs for _, array in exported.values())

    theirs = library.array([1, 2])
    result = -tenon.from_dlpack(theirs, runtime=runtime)
    assert is_held()
    back = library.from_dlpack(result)
    assert back.read() == [-1, -2]
    _ = result + result
    assert not is_held()
    back.release()


@pytest.mark.parametrize("stream", ["default", "own", "destroyed", "none"])
def test_our_memory_is_not_reused_until_their_stream_has_read_it(library, runtime, stream):
    handle = LEGACY_STREAM if stream == "default" else library.stream()
    x, target = tenon.tensor([1.0, 2.0], device=GPU, runtime=runtime), library.array([0, 0], handle)
    theirs = library.from_dlpack(x + x, -1 if stream == "none" else handle)
    theirs.stream = handle
    theirs.copy_to(target)
    if stream == "destroyed":
        library.cuda.destroy_stream(handle)
        target.stream = LEGACY_STREAM
    theirs.release()
    later = library.from_dlpack(x - x)
    assert (later.address, later.read(), target.read()) == (theirs.address, [0, 0], [2, 4])
    later.release()


def test_a_tensor_outlives_its_runtime(library):
    theirs = library.from_dlpack(tenon.ones(2, device=GPU, runtime=tenon.Runtime(backends=PLUGIN)) * 3)
    gc.collect()
    assert theirs.read() == [3, 3]
    theirs.release()


def test_programs_take_and_fill_their_tensors(library, program):
    x, y = library.array([0, 0]), library.array([0, 0])
    for step in range(3):
        x.write([step, 1])
        assert program.run({"x": x}, out={"y": y})["y"] is y
        assert y.read() == pytest.approx([2 * step, 2])
        x.write([-step, 5])
        assert program.run({"x": x})["y"] == pytest.approx([-2 * step, 10])
        assert (program(x).device, program(x).tolist()) == (f"{GPU}:0", pytest.approx([-2 * step, 10]))
    with pytest.raises(tenon.InvalidError, match="shares memory with an input"):
        program.run({"x": x}, out={"y": x})


def test_a_loop_that_passes_tensors_both_ways_replays(library, program):
    x = library.array([1, 2])
    for _ in range(4):
        launches = library.cuda.counts()[1]
        y = library.from_dlpack(program(x))
        assert y.read() == pytest.approx([2, 4])
        y.release()
    assert library.cuda.counts()[1] == launches


@pytest.mark.parametrize("part", ["a[1:]", "a.T", "a.transpose(1, 2, 0)", "a[:, ::-1, 1]", "a[1, 1, 1:2].reshape(())"])
def test_what_cannot_be_shared_is_copied_on_the_device(library, runtime, part):
    whole = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    view = eval(part, {"a": whole})
    theirs = library.array(whole).view_like(view, whole)
    ours = tenon.from_dlpack(theirs, runtime=runtime)
    theirs.write(0 * whole)
    assert (ours.device, ours.tolist()) == (f"{GPU}:0", view.tolist())
    with pytest.raises(tenon.InvalidError, match=r"not contiguous|not a multiple of 256"):
        tenon.from_dlpack(theirs, runtime=runtime, copy=False)


def test_a_run_reads_any_layout_but_writes_only_what_it_can_share(library, program):
    whole = np.arange(4, dtype=np.float32)
    odd = library.array(whole).view_like(whole[1::2], whole)
    assert program.run({"x": odd})["y"] == pytest.approx([2, 6])
    with pytest.raises(tenon.InvalidError, match=r'output "y".*not contiguous'):
        program.run({"x": [1, 2]}, out={"y": odd})


def test_copies_are_made_when_asked_for_and_of_what_is_read_only(library, runtime):
    theirs, fixed = library.array([1, 2]), library.array([1, 2])
    fixed.flags = READ_ONLY
    options = {"runtime": runtime}
    copies = [tenon.tensor(theirs, **options), tenon.from_dlpack(fixed, **options), ops.Abs(theirs, **options)]
    copies += [tenon.tensor(theirs, "float16", **options), tenon.from_dlpack(theirs, device="cpu", **options)]
    assert [copy.device for copy in copies] == [f"{GPU}:0"] * 4 + ["cpu"]
    for copy in copies:
        copy += 1
        assert copy.tolist() == [2, 3]
    assert theirs.read() == fixed.read() == [1, 2]
    given = library.from_dlpack(copies[0], copy=True)
    copies[0] += 1
    assert (given.read(), given.flags) == ([2, 3], IS_COPIED)
    given.release()


def test_devices_capsules_and_empty_tensors(library, runtime):
    theirs = library.array([1, 2], device=1)
    ours = tenon.from_dlpack(theirs, runtime=runtime)
    assert (ours.device, ours.__dlpack_device__(), ours.tolist()) == (f"{GPU}:1", (2, 1), [1, 2])
    assert tenon.from_dlpack(ours.__dlpack__(), runtime=runtime).tolist() == [1, 2]
    assert tenon.from_dlpack(library.array(np.zeros((0, 3))), runtime=runtime).shape == (0, 3)
    assert np.from_dlpack(ours, device="cpu").tolist() == [1, 2]


def test_a_fault_is_raised_before_the_other_side_can_see_its_result(library, runtime):
    theirs = library.array([1, 2])
    table = tenon.from_dlpack(theirs, runtime=runtime)
    with pytest.raises(tenon.Error, match="index 5 is out of range"):
        library.from_dlpack(ops.Gather(table, [5]))
    with pytest.raises(tenon.Error, match="index 6 is out of range"):
        ops.Gather(table, [1, 6], out=table)
    with pytest.raises(tenon.Error, match="index 7 is out of range"):
        table.assign(ops.Gather(table, [1, 7]))
    assert theirs.read() == table.tolist() == [1, 2]


def test_refusals(library, runtime):
    theirs, ours = library.array([1, 2]), tenon.ones(2, device=GPU, runtime=runtime)
    with pytest.raises(tenon.UnsupportedError, match="device 0 of DLPack's type 2"):
        tenon.from_dlpack(theirs, runtime=tenon.Runtime(backends="reference"))
    with pytest.raises(tenon.InvalidError, match="on cpu without a copy"):
        tenon.from_dlpack(theirs, device="cpu", copy=False, runtime=runtime)
    with pytest.raises(BufferError, match=r"for device \(2, 1\)"):
        ours.__dlpack__(dl_device=(2, 1))
    with pytest.raises(ValueError, match="a stream is None, -1 or a handle"):
        ours.__dlpack__(stream=-2)
    theirs.device = 1
    with pytest.raises(tenon.InvalidError, match="they are on device 0"):
        tenon.from_dlpack(theirs, runtime=runtime)
