"""Awaiting tensors and queued Programs in asyncio."""

import asyncio
import gc
from pathlib import Path

import numpy as np
import pytest

import tenon

ENDLESS = """(float x) => (float y) { y = Loop<body = turn (int64 i, bool go, float a) => (bool on, float b) {
    on = Identity(go) b = Neg(a) }>("", yes, x) }"""
LARGE = 1 << 16


def test_tensors_and_the_results_of_a_program_are_awaited(model):
    program = tenon.load(model("(float[N] x) => (float[N] y, float[N] z) { y = Neg(x) z = Add(x, x) }"))

    async def main():
        sums = await asyncio.gather(*(tenon.full([LARGE], float(number)) + 1 for number in range(50)))
        with tenon.deferred():
            late = sums[0] * 7
        results = await tenon.ready(program(await late))
        assert all(tensor.is_ready() for tensor in (*sums, *results))
        return [tensor.numpy()[-1] for tensor in (*sums, *results)]

    assert asyncio.run(main()) == [*range(1, 51), -7, 14]


def test_a_fault_is_raised_by_the_await():
    async def main():
        await tenon.ops.Gather(tenon.zeros([LARGE]), tenon.tensor([LARGE]))

    with pytest.raises(tenon.InvalidError, match="Gather"):
        asyncio.run(main())
    with pytest.raises(TypeError, match="only tensors can be awaited, got int"):
        asyncio.run(tenon.ready([1]))


def test_the_loop_goes_on_while_many_tasks_wait_on_one_descriptor(model):
    program = tenon.load(model(ENDLESS, yes=np.array(True)), threads=1)

    def descriptors():
        gc.collect()
        return len(list(Path("/proc/self/fd").iterdir()))

    async def main():
        before = descriptors()
        with tenon.cancellation(timeout=120) as cancel:
            result = program(np.float32(1))
            waiting = [asyncio.ensure_future(result) for _ in range(100)]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(result, 0.01)
            assert not any(task.done() for task in waiting)
            assert descriptors() <= before + 1
            asyncio.get_running_loop().call_soon(cancel)
            await asyncio.wait(waiting[:1])
        return await asyncio.gather(*waiting, return_exceptions=True)

    assert {str(fault).split(": ")[-1] for fault in asyncio.run(main())} == {"the run was cancelled"}


def test_awaiting_works_in_a_forked_child_and_does_not_hold_up_exit(python):
    printed = python(f"""
        import asyncio, os, warnings, tenon
        warnings.simplefilter("ignore")
        async def total():
            with tenon.deferred():
                result = tenon.ones([{LARGE}]) + 1
            return (await result).numpy().sum() / {LARGE}
        print(asyncio.run(total()), flush=True)
        if os.fork() == 0:
            print(asyncio.run(total()))
        else:
            print(os.wait()[1])
    """)
    assert printed.split() == ["2.0", "2.0", "0"]
