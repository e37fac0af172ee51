"""Help, usage errors, and which of flags, environment and config file wins."""

import os
import pty
import subprocess

import pytest


@pytest.mark.parametrize("command", ["run", "shapes", "plan", "bench", "verify", "plugin list"])
def test_each_command_has_help_with_an_example(tenon, command):
    assert command.split()[0] in tenon("--help").stdout
    text = tenon(*command.split(), "--help").stdout
    assert f"  tenon {command} " in text
    assert "--backends" in text


def test_version(tenon):
    assert tenon("--version").stdout.startswith("tenon ")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "a command is required"),
        ("plugin", "tenon plugin --help"),
        ("rnu m.onnx", 'did you mean "run"'),
        ("run", "MODEL is required"),
        ("run m.onnx extra", 'unexpected argument "extra"'),
        ("run m.onnx --thread 2", 'did you mean "--threads"'),
        ("run m.onnx --threads two", "--threads: expected a whole number"),
        ("run m.onnx --threads", "--threads"),
        ("run m.onnx --outputs a --outputs b", "only once"),
        ("run m.onnx --format csv", "npy|pb"),
        ("run m.onnx --input x", "NAME=FILE"),
        ("run m.onnx --input x=in/x.npy --input x=in/x.npy", "fed twice"),
        ("run m.onnx --backends a,,b", "--backends"),
        ("shapes m.onnx --dim N", "NAME=SIZE"),
        ("shapes m.onnx --dim N=9..1", "empty"),
        ("plan m.onnx --json --dot", "excludes"),
        ("bench m.onnx --seconds 1 --runs 1", "excludes"),
        ("bench m.onnx --runs 0", "at least 1"),
        ("bench m.onnx --seconds nan", "--seconds"),
    ],
)
def test_usage_errors_exit_with_2(tenon, negate, line, words):
    assert words in tenon.refusal(*line.split(), status=2)


def test_flags_override_the_environment_which_overrides_the_file(tenon, negate, faulty):
    def backend(*flags):
        return tenon.json("plan", "m.onnx", "--config", "t.toml", *flags)["steps"][0]["backend"]

    tenon.write("t.toml", 'backends = ["faulty"]')
    assert backend() == "faulty"
    tenon.environment["TENON_BACKENDS"] = "reference"
    assert backend() == "reference"
    assert backend("--backends", "faulty") == "faulty"


def test_a_config_from_windows_in_other_letter_case_works(tenon, negate, faulty):
    lines = ['\ufeffBackends = ["Faulty", "REFERENCE"]', "[Placement]", 'Ops = { NEG = "Reference" }']
    tenon.write("t.toml", "\r\n".join([*lines, "[Backend.FAULTY]", "Optional = true"]))
    assert tenon.json("plan", "m.onnx", "--config", "t.toml")["steps"][0]["backend"] == "reference"


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("backend_s = []", "backends"),
        ('backends = ["refrence"]', "reference"),
        ('placement.ops = { Sofmax = "reference" }', "Softmax"),
        ('placement.ops = { Neg = "refrence" }', "reference"),
    ],
)
def test_an_unknown_name_in_the_config_gets_the_nearest_match(tenon, negate, text, nearest):
    tenon.write("t.toml", text)
    assert f'did you mean "{nearest}"' in tenon.refusal("plan", "m.onnx", "--config", "t.toml")


def test_a_closed_pipe_is_an_error(tenon, negate):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        said = tenon.refusal("run", "m.onnx", "--inputs", "in", "--outputs", "out", stdout=closed)
    assert "standard output" in said


def test_only_a_terminal_gets_a_progress_bar(tenon, negate):
    words = ["bench", "m.onnx", "--inputs", "in", "--seconds", "0.8"]
    assert tenon(*words).stderr == ""
    screen, terminal = pty.openpty()
    tenon(*words, stderr=terminal, stdin=subprocess.DEVNULL)
    os.write(terminal, b".")
    shown = b""
    while not shown.endswith(b"."):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"Timing [" in shown
    assert shown.endswith(b"\r\x1b[K.")


def test_plugin_list_says_what_loads_and_why_not(tenon):
    tenon.write("plugins/libtenon_broken.so", "not a library")
    tenon.environment["TENON_PLUGIN_PATH"] = str(tenon.folder / "plugins")
    tenon.write("t.toml", 'plugins = ["absent"]\n[backend.elsewhere]\noptional = true')
    listed = {entry["name"]: entry for entry in tenon.json("plugin", "list", "--config", "t.toml")["plugins"]}
    assert (listed["reference"]["kind"], listed["reference"]["error"]) == ("backend", None)
    assert "example.bcq.BCQGather" in listed["bcq"]["operators"]
    assert "libtenon_broken.so" in listed["broken"]["error"]
    assert "libtenon_absent.so" in listed["absent"]["error"]
    assert "error: " in tenon("plugin", "list").stdout
