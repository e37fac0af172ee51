"""The wheel, as pip builds it from the checkout, in a fresh virtual environment somewhere else."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "samples/digits/digits.onnx"
NVIDIA_PACKAGES = ("cuda-runtime", "cuda-nvrtc", "cublas", "cudnn-cu13")
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(source, environment, *options):
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "--disable-pip-version-check"]
    output_of(*pip, "install", "--no-index", "--no-deps", *options, source)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """It has the package and what that depends on, and nothing else."""
    folder = tmp_path_factory.mktemp("environment")
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    install(ROOT, folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    for dependency in (np, ml_dtypes):
        (packages / dependency.__name__).symlink_to(Path(dependency.__file__).parent)
    return folder


@pytest.fixture(scope="module")
def package(environment):
    return next(environment.glob("lib/python*/site-packages/tenon"))


def test_it_runs_a_model_from_python_and_from_the_command_line(environment):
    script = """if True:
        import sys, numpy, tenon
        lines = open(sys.argv[2]).read().splitlines()
        drawing = [[letter == "#" for letter in line] for line in lines]
        (chances,) = tenon.load(sys.argv[1]).run({"drawing": [[drawing]]}).values()
        try:
            tenon.ones(2) + tenon.ones(3)
        except tenon.InvalidError:
            print(chances.argmax(), (tenon.ones(1) + 1).item())
    """
    options = {"env": {}, "cwd": environment}
    assert output_of("bin/python", "-c", script, DIGITS, DIGITS.with_name("seven.txt"), **options) == "7 2.0\n"
    isolated = options | {"env": {"TENON_ISOLATE": "cpu-onednn"}}
    assert output_of("bin/python", "-c", script, DIGITS, DIGITS.with_name("seven.txt"), **isolated) == "7 2.0\n"
    output_of("bin/tenon", "verify", DIGITS, **options)
    listing = output_of("bin/python", "-m", "tenon", "plugin", "list", **options)
    assert "cpu-onednn" in listing and "error" not in listing


def test_it_runs_an_onnxruntime_app_both_ways(environment, package, tmp_path):
    (tmp_path / "app.py").write_text(
        """if True:
        import sys, numpy, onnxruntime, tenon.ort
        onnxruntime.register_execution_provider_library("tenon", tenon.ort.provider_library())
        session = onnxruntime.InferenceSession(sys.argv[1], providers=["TenonExecutionProvider"])
        drawing = [[letter == "#" for letter in line] for line in open(sys.argv[2]).read().split()]
        (chances,) = session.run(None, {"drawing": numpy.float32([[drawing]])})
        print(onnxruntime.__name__, session.get_providers()[0], chances.argmax())
        """
    )
    app = tmp_path / "app.py", DIGITS, DIGITS.with_name("seven.txt")
    printed = output_of(environment / "bin/python", "-m", "tenon.ort", *app, env={})
    assert printed == "tenon.ort TenonExecutionProvider 7\n"
    variables = {"PYTHONPATH": str(package.parent), "ORT_DISABLE_TELEMETRY": "1"}
    assert output_of(sys.executable, *app, env=variables) == "onnxruntime TenonExecutionProvider 7\n"


def test_it_shares_no_library_and_no_symbol_with_other_packages(package):
    for binary in [package / "bin/tenon", *package.rglob("*.so*")]:
        for name in output_of("patchelf", "--print-needed", binary).split():
            is_bundled = name.startswith("libtenon_private_") and (package / "lib" / name).exists()
            assert is_bundled or SYSTEM_LIBRARY.match(name), binary
        assert output_of("patchelf", "--print-rpath", binary).startswith("$ORIGIN")
        symbols = output_of(os.environ.get("NM", "nm"), "--dynamic", "--just-symbols", binary).split()
        assert [name for name in symbols if re.match("_ZNSt6locale|_ZN3fmt|dnnl_|__cxa_throw", name)] == [], binary


def test_its_metadata_has_the_version_and_every_licence(environment, package):
    (folder,) = package.parent.glob("tenon_runtime-*.dist-info")
    metadata = importlib.metadata.Distribution.at(folder).metadata
    assert output_of(environment / "bin/tenon", "--version", env={}) == f"tenon {metadata['Version']}\n"
    assert (metadata["Name"], metadata["License-Expression"]) == ("tenon-runtime", "Apache-2.0")
    assert "manylinux_2_28_x86_64" in (folder / "WHEEL").read_text()

    texts = {name: (folder / "licenses" / name).read_text() for name in metadata.get_all("License-File")}
    lines = texts["bundled/LIST"].splitlines()
    libraries = [file.name.replace("tenon_private_", "") for file in package.glob("lib/libtenon_private_*")]
    assert "libstdc++.so.6" in libraries
    for part in (*libraries, "nanobind:", "cli11:", "tomlplusplus:", "nlohmann_json:", "xxhash:"):
        (owner,) = (line.partition(":")[0] for line in lines if part in line)
        own = "".join(text for name, text in texts.items() if name.startswith(f"bundled/{owner}/"))
        assert "copyright" in own.lower(), part
        if part.startswith(("libstdc++", "libgcc")):
            assert "GCC RUNTIME LIBRARY EXCEPTION" in own and "TERMS AND CONDITIONS" in own, part


def test_a_type_checker_sees_its_types(environment, tmp_path):
    (tmp_path / "app.py").write_text(
        "import tenon\n"
        "reveal_type(tenon.load('m.onnx', threads=2).inputs[0].name)\n"
        "reveal_type((tenon.ones(2) + 1).shape)\n"
        "tenon.load('m.onnx', treads=2)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", environment / "bin/python", "app.py"]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout.splitlines()
    name, shape, slip, *_ = lines
    assert name.endswith('"str"') and shape.endswith('"tuple[int, ...]"') and '"treads"' in slip


def test_a_plugin_builds_against_it(environment, package, tmp_path):
    assert (package / "lib/cmake/tenon-sdk/tenon-sdkConfig.cmake").exists()
    source = ROOT / "samples/host_backend"
    variables = os.environ | {"PKG_CONFIG_PATH": str(package / "lib/pkgconfig")}
    output_of("meson", "setup", tmp_path, source, env=variables)
    output_of("ninja", "-C", tmp_path)
    output_of(environment / "bin/tenon", "plugin", "check", tmp_path / "libtenon_leaky.so", env={})


def test_a_new_operator_builds_as_a_wheel_that_is_found_by_name(environment, package, tmp_path):
    tenon = environment / "bin/tenon"
    output_of(tenon, "plugin", "new", "op", "my-ops", "--wheel", cwd=tmp_path)
    (tmp_path / "sdk").mkdir()
    (tmp_path / "sdk/tenon").symlink_to(package)
    options = {"cwd": tmp_path / "my-ops"}
    pip = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
    # The toolchain's Python has meson-python.
    building = os.environ | {"PYTHONPATH": str(tmp_path / "sdk")}
    output_of(*pip, "wheel", "--no-build-isolation", "--no-deps", ".", env=building, **options)
    (wheel,) = (tmp_path / "my-ops").glob("tenon_my_ops-1.0-*.whl")
    output_of(*pip, "install", "--no-index", "--no-deps", "--target", tmp_path / "site", wheel)
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    assert "SwiGLU" in output_of(tenon, "plan", "model.onnx", "--plugin", "my-ops", env=installed, **options)


def check_tag(wheel):
    report = json.loads(output_of(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    claimed, needed = (re.search(r"manylinux_2_(\d+)_x86_64", text) for text in (wheel.name, report["overall_tag"]))
    assert needed and int(needed[1]) <= int(claimed[1]), report


def test_auditwheel_agrees_with_its_tag(environment):
    check_tag(max(ROOT.glob("build/dist/tenon_runtime-*.whl"), key=lambda wheel: wheel.stat().st_mtime))


@pytest.fixture(scope="module")
def cuda_wheel():
    if not (ROOT / "build/stage/lib/tenon/libtenon_cuda.so").exists():
        pytest.skip("the CUDA backend is not built")
    return Path(output_of(ROOT / "dev", "wheel", "cuda").strip())


def test_auditwheel_agrees_with_the_tag_of_the_cuda_wheel(cuda_wheel):
    check_tag(cuda_wheel)


def lay_out_like_nvidias_wheels(packages):
    """Those take gigabytes, so the toolkit's libraries stand in for theirs."""
    plugin = ROOT / "build/release/backends/cuda/libtenon_cuda.so"
    for name, path in re.findall(r"(libcu\S+) => (\S+)", output_of("ldd", plugin)):
        folder = packages / "nvidia" / ("cudnn" if "cudnn" in name else "cu13") / "lib"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(path)


@pytest.mark.parametrize("nvidias_place", ["site", "inherited"])
def test_the_cuda_wheel_finds_nvidias_libraries_and_says_why_it_cannot_start(
    environment, cuda_wheel, tmp_path, nvidias_place
):
    install(cuda_wheel, environment, "--target", tmp_path / "site")
    (folder,) = tmp_path.glob("site/tenon_cuda-*.dist-info")
    required = {re.match(r"[\w-]+", line)[0] for line in importlib.metadata.Distribution.at(folder).requires}
    assert required == {"tenon-runtime", *(f"nvidia-{name}" for name in NVIDIA_PACKAGES)}
    lay_out_like_nvidias_wheels(tmp_path / nvidias_place)
    variables = {"PYTHONPATH": f"{tmp_path}/site:{tmp_path}/inherited"}

    script = """if True:
        import numpy, tenon
        try:
            tenon.Runtime(backends="cuda", plugins=["bcq", "bcq-cuda"])
        except tenon.Error as fault:
            print(fault)
    """
    command = [environment / "bin/python", "-c", script]
    done = subprocess.run(command, env=variables | {"LD_DEBUG": "libs"}, capture_output=True, text=True, check=True)
    started = re.findall(r"calling init: (\S+/libcu(?:dart|blasLt|dnn)\.so\S+)", done.stderr)
    assert [Path(os.path.normpath(path)).parents[3] for path in started] == [tmp_path / nvidias_place] * 3
    plugins = json.loads(output_of(environment / "bin/tenon", "plugin", "list", "--json", env=variables))["plugins"]
    (reason,) = (plugin["error"] for plugin in plugins if plugin["name"] == "cuda")
    if not shutil.which("nvidia-smi"):
        assert "no NVIDIA driver is installed" in done.stdout and "no NVIDIA driver is installed" in reason


def test_the_cuda_wheel_names_a_library_that_it_cannot_load(environment, cuda_wheel, tmp_path):
    install(cuda_wheel, environment, "--target", tmp_path)
    (tmp_path / "nvidia/cu13/lib").mkdir(parents=True)
    (tmp_path / "nvidia/cu13/lib/libcublasLt.so.13").write_text("cut short")
    listing = output_of(environment / "bin/tenon", "plugin", "list", env={"PYTHONPATH": str(tmp_path)})
    assert "libcublasLt.so.13" in listing and "pip check" in listing
