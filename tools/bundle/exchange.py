"""Passes tensors to and from PyTorch by DLPack, and checks that none is copied and that the streams keep order."""

import argparse
import contextlib
from collections.abc import Iterator

import torch

import tenon


def keep_busy(device: str) -> None:
    """Queues some milliseconds of work, so that whatever does not wait for the current stream overtakes it."""
    if device != "cpu":
        torch.cuda._sleep(20_000_000)


@contextlib.contextmanager
def side_stream(device: str) -> Iterator[None]:
    if device == "cpu":
        yield
        return
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream), tenon.lent_stream(stream.cuda_stream, device):
        yield
    stream.synchronize()


def check_sharing(device: str) -> None:
    for dtype in (torch.float32, torch.float16, torch.int64):
        theirs = torch.zeros(1000, dtype=dtype, device=device)
        ours = tenon.from_dlpack(theirs)
        keep_busy(device)
        theirs += 3
        squares = ours * ours
        theirs += 1
        ours += squares
        assert torch.from_dlpack(ours).data_ptr() == theirs.data_ptr(), "the tensor was copied"
        assert theirs.eq(13).all() and torch.from_dlpack(squares).eq(9).all(), f"{dtype}: the order was not kept"


def check_lifetimes(device: str) -> None:
    x = tenon.from_dlpack(torch.ones(1 << 20, device=device))
    theirs = torch.from_dlpack(x + x)
    keep_busy(device)
    total = theirs.sum()
    del theirs
    (x - x).wait()
    assert total.item() == 2 << 20, "Tenon reused memory that PyTorch had yet to read"


def check_layouts(device: str) -> None:
    whole = torch.arange(120.0, device=device).reshape(2, 3, 4, 5)
    for part in (whole[1:], whole.permute(0, 2, 3, 1), whole[:, 1, ::2], whole[0, 0, :1].expand(3, 5)):
        assert torch.equal(torch.from_dlpack(tenon.from_dlpack(part)), part), f"strides {part.stride()}"


def check_programs(device: str) -> None:
    program = tenon.trace(lambda x: tenon.ops.Softmax(x @ x) * x, {"x": tenon.ones((64, 64), device=device)})
    x, y = torch.empty(64, 64, device=device), torch.empty(64, 64, device=device)
    # The later turns replay a graph.
    for _ in range(4):
        keep_busy(device)
        x.uniform_(-1, 1)
        program.run({"x": x}, out={program.outputs[0].name: y})
        for result in (y, torch.from_dlpack(program(x))):
            torch.testing.assert_close(result, (x @ x).softmax(-1) * x, atol=1e-4, rtol=1e-3)


def check_current_device() -> None:
    for mine, other in ((0, 1), (1, 0)):
        torch.cuda.set_device(mine)
        (tenon.ones(4, device=f"cuda:{other}") + 1).wait()
        assert torch.empty(1, device="cuda").device.index == mine, "the current device has changed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", required=True)
    parser.add_argument("--device", required=True)
    arguments = parser.parse_args()
    device = arguments.device
    tenon.configure(backends=arguments.backends.split(","))
    for check in (check_sharing, check_lifetimes, check_layouts, check_programs):
        check(device)
        with side_stream(device):
            check(device)
        print(f"passed {check.__name__}", flush=True)
    if device != "cpu" and torch.cuda.device_count() > 1:
        check_current_device()
    print(f"PyTorch {torch.__version__} on {'the CPU' if device == 'cpu' else torch.cuda.get_device_name()}")


if __name__ == "__main__":
    main()
