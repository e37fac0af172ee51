"""samples/dask_scoring on a local cluster, one of whose two workers is killed midway."""

import importlib
import os
import signal
from collections import Counter

import numpy as np
import pytest

import tenon

distributed = pytest.importorskip("distributed")
score = importlib.import_module("score")
COUNT = 24


def test_every_file_is_scored_with_one_load_per_worker_though_one_dies(negate, tmp_path, capsys):
    inputs, outputs = tmp_path / "in", tmp_path / "out"
    inputs.mkdir()
    for number in range(COUNT):
        np.save(inputs / f"{number}.npy", np.full(number + 1, number, np.float32))
    np.savez(inputs / "named.npz", x=np.float32([7]))
    np.savez(inputs / "wrong.npz", z=np.float32([7]))
    np.save(inputs / "12-fatal.npy", np.float32([9]))

    def die_at_the_fatal_file():
        """Runs on each of the first two workers. The one that is given that file is killed as it writes the result."""
        save = np.savez

        def save_or_die(stream, **arrays):
            if "fatal" in stream.name and not (tmp_path / "killed").exists():
                (tmp_path / "killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            save(stream, **arrays)

        np.savez = save_or_die
        return os.getpid()

    with score.local_cluster(2, str(tmp_path)) as cluster, distributed.Client(cluster) as client:
        first_workers = set(client.run(die_at_the_fatal_file).values())
        faults = score.score_folder(client, tenon.load(negate, threads=1), inputs, outputs)
        loads = Counter(event["loaded_by"] for _, event in client.get_events(score.Model.name))
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        assert cluster.scheduler.http_server.address == "127.0.0.1"

    assert int((tmp_path / "killed").read_text()) in first_workers
    assert set(loads.values()) == {1}
    assert len(loads) <= 3
    assert [(file.name, 'no input named "z"' in text) for file, text in faults.items()] == [("wrong.npz", True)]
    expected = {str(number): [-number] * (number + 1) for number in range(COUNT)} | {"named": [-7], "12-fatal": [-9]}
    assert {file.stem: np.load(file)["y"].tolist() for file in outputs.glob("*.npz")} == expected
    assert f"{COUNT + 3}/{COUNT + 3}" in capsys.readouterr().err
