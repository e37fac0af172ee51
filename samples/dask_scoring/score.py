"""Scores a folder of inputs with one model on Dask distributed.

Each NAME.npz holds the model's inputs by name; for a model of one input, NAME.npy will do. The outputs go to NAME.npz
in the other folder. Every worker must see the model and both folders at the same paths.
"""

import argparse
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster, Worker, WorkerPlugin, as_completed, get_worker
from tqdm import tqdm

import tenon


class Model(WorkerPlugin):
    """Loads the Program once on each worker, also on one that joins later or replaces a dead one."""

    name = "tenon-model"

    def __init__(self, program: tenon.Program) -> None:
        # As bytes, it passes through the scheduler without being loaded there.
        self.pickled = pickle.dumps(program)

    def setup(self, worker: Worker) -> None:
        self.program: tenon.Program = pickle.loads(self.pickled)
        worker.log_event(self.name, {"loaded_by": os.getpid()})


def score_file(source: Path, target: Path) -> None:
    model = get_worker().plugins[Model.name]
    assert isinstance(model, Model)
    if source.suffix == ".npz":
        with np.load(source) as archive:
            feeds = dict(archive)
    else:
        feeds = {next(info.name for info in model.program.inputs if not info.has_default): np.load(source)}
    outputs = model.program.run(feeds)
    # A worker may die while it writes, so the file gets its name only when it is whole.
    partial = target.parent / f".{target.name}.partial"
    with partial.open("wb") as stream:
        np.savez(stream, **outputs)
    partial.replace(target)


def score_folder(
    client: Client, program: tenon.Program, inputs: Path, outputs: Path, on_done: Callable[[int], None] | None = None
) -> dict[Path, str]:
    """Returns the fault of each file that has failed. `on_done` is told how many are done so far."""
    sources = sorted(file for file in inputs.absolute().iterdir() if file.suffix in (".npy", ".npz"))
    if not sources or len({source.stem for source in sources}) < len(sources):
        raise ValueError(f"{inputs} must hold .npy or .npz files, each with a name of its own")
    if outputs.resolve() == inputs.resolve():
        raise ValueError("the outputs need a folder of their own")
    outputs.mkdir(parents=True, exist_ok=True)
    client.register_plugin(Model(program))
    targets = [outputs.absolute() / f"{source.stem}.npz" for source in sources]
    waiting = dict(zip(client.map(score_file, sources, targets, pure=False), sources, strict=True))
    faults = {}
    for count, future in enumerate(tqdm(as_completed(waiting), total=len(waiting), unit="file"), 1):
        if fault := future.exception():
            faults[waiting[future]] = str(fault)
        # Dask would compute a result again that died with its worker, for as long as it is held.
        del waiting[future]
        future.release()
        if on_done:
            on_done(count)
    return faults


def local_cluster(workers: int, scratch: str) -> LocalCluster:
    """Nothing listens but on the loopback address, and there is no dashboard."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=scratch,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--scheduler", help="the address of a cluster; without it, a local one is started")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="of the local cluster")
    parser.add_argument("--threads", type=int, default=1, help="of each worker's runtime")
    parser.add_argument("--config", type=Path, help="a config file of Tenon")
    arguments = parser.parse_args()
    try:
        program = tenon.load(arguments.model, threads=arguments.threads, config=arguments.config)
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory())
            cluster = arguments.scheduler or stack.enter_context(local_cluster(arguments.workers, scratch))
            faults = score_folder(stack.enter_context(Client(cluster)), program, arguments.inputs, arguments.outputs)
    except (tenon.Error, ValueError, OSError) as fault:
        print(f"error: {fault}", file=sys.stderr)
        return 1
    for source, text in faults.items():
        print(f"error: {source}: {text}", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
