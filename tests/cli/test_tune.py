"""`tenon tune`. Its backends sleep for thousands of times as long as the work takes, so its choice is certain."""

import tomllib

import numpy as np
import pytest


@pytest.fixture
def layers(tenon, faulty):
    """m.onnx has Relu and Neg in turns, and the backends `slow-neg` and `slow-relu` can be found by name."""
    tenon.model("(float[N] x) => (y) { [r0] a = Relu(x) [n0] b = Neg(a) c = Relu(b) y = Neg(c) }")
    tenon.save("in", x=np.float32([1, -2]))


def tuned(tenon, *words):
    done = tenon("tune", "m.onnx", "--inputs", "in", "--output", "tuned.toml", *words)
    steps = tenon.json("plan", "m.onnx", "--inputs", "in", "--config", "tuned.toml")["steps"]
    return done, tomllib.loads((tenon.folder / "tuned.toml").read_text()), [step["backend"] for step in steps]


def test_a_mix_is_written_where_it_beats_every_single_backend(tenon, layers):
    done, _, backends = tuned(tenon, "--backends", "slow-neg,slow-relu")
    assert backends == ["slow-neg", "slow-relu", "slow-neg", "slow-relu"]
    assert "tenon: tune: slow-relu: " in done.stderr
    assert [line.split("  ")[0] for line in done.stdout.splitlines()] == ["As listed", "Best single backend", "Written"]


def test_a_device_that_does_not_repay_its_copies_is_dropped(tenon, layers):
    tenon.write(
        "c.toml", 'backends = ["foo", "reference"]\n[backend.foo]\nlatency_us = 3000\n[eager]\ndevice = "foo:1"'
    )
    _, config, _ = tuned(tenon, "--config", "c.toml", "--seconds", 0)
    assert config == {"backends": ["reference"]}


def test_the_users_rules_and_settings_are_kept(tenon, layers):
    settings = """
        backends = ["slow-neg", "reference"]
        plugins = ["bcq"]
        plugin_path = ["./more"]
        threads = 1
        seed = 7
        flush_denormals = true
        map_model_files = true
        log_level = "error"
        disabled_passes = ["capture"]
        plan_cache_size = 3
        compile_cache = "./cache"
        dims = { N = "1..8" }
        eager = { synchronous = true, calls_in_flight = 9 }
        placement = { nodes = { "n0" = "slow-neg", 'no "such".node' = "!reference" } }
        backend.foo = { precision = "float32" }
        [limits]
        rank = 8
        nesting = 4
        nodes = 99
        expression_size = 50
        folded_bytes = 1000
        densified_bytes = 2000
        memory_bytes = 1000000
    """
    tenon.write("c.toml", settings)
    _, config, backends = tuned(tenon, "--config", "c.toml", "--seconds", 0)
    assert config == tomllib.loads(settings)
    assert backends[1] == "slow-neg"


def test_tuning_keeps_the_other_settings_of_a_config(tenon, layers):
    tenon.write("app.toml", 'backends = ["slow-neg", "reference"]\nthreads = 1')
    figures = tenon.json("tune", "m.onnx", "--config", "app.toml", "--output", "tuned.toml", "--seconds", 0)
    assert figures["tuned_ms"] == figures["single_ms"] < figures["listed_ms"]
    assert tomllib.loads((tenon.folder / "tuned.toml").read_text()) == {"backends": ["reference"], "threads": 1}


def test_a_tuning_that_cannot_succeed_writes_nothing(tenon, layers):
    assert "tune: " not in tenon.refusal("tune", "m.onnx", "--output", "m.onnx/tuned.toml")
    assert "the model itself" in tenon.refusal("tune", "m.onnx", "--output", "m.onnx", status=2)
    tenon.write("app.toml", "threads = 1")
    again = ("--config", "app.toml", "--output", "app.toml")
    assert "the config itself" in tenon.refusal("tune", "m.onnx", *again, status=2)
    tenon.save("wrong", x=np.float32([[1]]))
    assert "rank" in tenon.refusal("tune", "m.onnx", "--inputs", "wrong", "--output", "tuned.toml")
