"""What the staged binaries export and need, and that a copy of the stage works wherever it is put."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
STAGE = ROOT / "build/stage"
DIGITS = ROOT / "samples/digits"
PLUGINS = sorted((STAGE / "lib/tenon").glob("*.so"))
C_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread)\.so|ld-linux)")
NVIDIA_LIBRARY = re.compile(r"lib(cudart|cublasLt|cudnn)\.so")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def symbols(binary, which):
    listing = output_of(os.environ.get("NM", "nm"), "--dynamic", "--demangle", "--just-symbols", which, binary)
    return listing.splitlines()


def binaries(stage):
    return [stage / "bin/tenon", *(stage / "lib").rglob("*.so*")]


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    return shutil.copytree(STAGE, tmp_path_factory.mktemp("elsewhere") / "install", symlinks=True)


def test_both_cpu_backends_are_staged():
    assert {"libtenon_reference.so", "libtenon_cpu-onednn.so"} <= {plugin.name for plugin in PLUGINS}


@pytest.mark.parametrize("plugin", PLUGINS, ids=lambda plugin: plugin.name)
def test_a_plugin_exports_one_symbol_and_takes_nothing_from_the_core(plugin):
    assert symbols(plugin, "--defined-only") == ["tenon_plugin_entry"]
    imports = [*symbols(plugin, "--undefined-only"), *output_of("patchelf", "--print-needed", plugin).split()]
    assert [name for name in imports if "tenon" in name.replace("tenon_private_", "")] == []


def test_the_library_exports_only_what_its_headers_mark():
    headers = "".join(header.read_text() for header in (STAGE / "include/tenon").glob("*.hpp"))
    public = set(re.findall(r"(?:class|struct) TENON_API (\w+)", headers))
    public |= set(re.findall(r"^TENON_API .*?(\w+)[-+*/=]*\(", headers, re.MULTILINE))
    exported = {
        re.match(r"(?:tenon::)?(\w+)", name)[1] for name in symbols(STAGE / "lib/libtenon.so", "--defined-only")
    }
    assert exported == public


def test_no_run_path_is_absolute():
    for binary in binaries(STAGE):
        assert all(path.startswith("$ORIGIN") for path in output_of("patchelf", "--print-rpath", binary).split(":"))


def test_a_moved_stage_needs_only_the_c_library_from_outside(moved):
    for binary in binaries(moved):
        if "cuda" in binary.name:
            continue
        for line in output_of(shutil.which("ldd"), binary, env={}).splitlines():
            assert "=>" not in line or f"=> {moved}/" in line or C_LIBRARY.search(line), f"{binary}: {line}"


def test_cuda_plugins_need_only_nvidias_libraries_besides():
    assert [file for file in binaries(STAGE) if NVIDIA_LIBRARY.match(file.name)] == []
    for plugin in (plugin for plugin in PLUGINS if "cuda" in plugin.name):
        for name in output_of("patchelf", "--print-needed", plugin).split():
            assert (STAGE / "lib" / name).exists() or C_LIBRARY.match(name) or NVIDIA_LIBRARY.match(name), plugin


def test_a_moved_stage_runs_a_model(moved):
    output_of(moved / "bin/tenon", "verify", DIGITS / "digits.onnx", env={}, cwd=moved.parent)


def test_a_moved_stage_uses_nothing_of_the_checkout(moved):
    for file in moved.rglob("*"):
        assert file.resolve().is_relative_to(moved) and file.exists(), file
        if file.suffix in (".pc", ".cmake", ".py", ".h", ".hpp"):
            assert str(ROOT) not in file.read_text(), file
    script = """if True:
        import sys, tenon
        tenon.load(sys.argv[1], plugins=["bcq"], dims={"batch": 1}).profile()
        tenon.ones(2) + 1
        print(open("/proc/self/maps").read())
    """
    variables = {"PYTHONPATH": str(moved / "python"), "PYTHONDONTWRITEBYTECODE": "1"}
    maps = output_of(sys.executable, "-c", script, DIGITS / "digits.onnx", env=variables, cwd=moved.parent)
    own = set(re.findall(r"/.*/(?:libtenon_|_native\.|libdnnl).*", maps))
    assert len(own) >= 4 and all(Path(file).is_relative_to(moved) for file in own), own


def test_the_python_package_and_the_c_api_work_beside_an_older_standard_library(tmp_path):
    """NumPy from PyPI loads the system's libstdc++, which may lack what Tenon needs. This one lacks everything."""
    (tmp_path / "empty.c").write_text("int nothing;")
    old = tmp_path / "libstdc++.so.6"
    output_of(*os.environ["CC"].split(), "-shared", f"-Wl,-soname,{old.name}", "-o", old, tmp_path / "empty.c")
    package = STAGE / "python/tenon"
    binaries = [*package.glob("_native*.so"), STAGE / "lib/libtenon-app.so", *(STAGE / "lib/tenon").rglob("*.so")]
    script = "import ctypes, sys; [ctypes.CDLL(file) for file in sys.argv[1:]]"
    output_of(sys.executable, "-c", script, old, *(file for file in binaries if "cuda" not in file.name))


def test_each_bundled_library_has_its_licence():
    folder = STAGE / "share/tenon/licenses"
    assert (folder / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    lines = (folder / "bundled/LIST").read_text().splitlines()
    names = {file.name.replace("tenon_private_", "") for file in STAGE.glob("lib/*.so*")}
    for library in (name for name in names if not name.startswith("libtenon")):
        (package,) = (line.partition(":")[0] for line in lines if library in line)
        texts = "".join(file.read_text() for file in (folder / "bundled" / package).iterdir() if file.is_file())
        assert "copyright" in texts.lower(), library
        if library.startswith(("libstdc++", "libgcc")):
            assert "GCC RUNTIME LIBRARY EXCEPTION" in texts and "TERMS AND CONDITIONS" in texts, library


def test_shapes_needs_no_backend(tmp_path):
    bare = shutil.copytree(STAGE, tmp_path / "bare", symlinks=True, ignore=shutil.ignore_patterns("libtenon_*"))
    assert "float32[batch, 256]" in output_of(bare / "bin/tenon", "shapes", DIGITS / "digits.onnx", env={})


@pytest.mark.parametrize("system", ["meson", "cmake"])
def test_the_sample_app_builds_against_a_moved_stage(system, moved, tmp_path):
    app = ROOT / "samples/app"
    environment = os.environ | {"PKG_CONFIG_PATH": str(moved / "lib/pkgconfig"), "CMAKE_PREFIX_PATH": str(moved)}
    setup = {"meson": ["meson", "setup", tmp_path, app], "cmake": ["cmake", "-G", "Ninja", "-S", app, "-B", tmp_path]}
    output_of(*setup[system], env=environment)
    output_of("ninja", "-C", tmp_path)
    report = output_of(tmp_path / "read_digit", DIGITS / "digits.onnx", DIGITS / "seven.txt", env={})
    assert "input drawing: float32[batch, 1, 16, 16]" in report
    assert "The digit is 7" in report


@pytest.mark.parametrize("system", ["meson", "cmake", "cargo"])
def test_the_samples_of_the_c_api_build_against_a_moved_stage(system, moved, tmp_path):
    if not shutil.which(system):
        pytest.skip(f"there is no {system}")
    app = shutil.copytree(ROOT / "samples" / ("app_rust" if system == "cargo" else "app_c"), tmp_path / "app")
    steps = {
        "meson": ["meson setup debug", "ninja -C debug"],
        "cmake": ["cmake -G Ninja -B debug", "ninja -C debug"],
        "cargo": ["cargo build --offline --target-dir ."],
    }
    places = {"PKG_CONFIG_PATH": f"{moved}/lib/pkgconfig", "CMAKE_PREFIX_PATH": str(moved), "TENON_PREFIX": str(moved)}
    for step in steps[system]:
        output_of(*step.split(), env=os.environ | places, cwd=app)
    command = [app / "debug/read_digit", DIGITS / "digits.onnx", DIGITS / "seven.txt"]
    assert "The digit is 7" in output_of(*command, env={})
    assert "The digit is 7" in output_of(*command, env={"TENON_ISOLATE": "cpu-onednn"})
    failure = subprocess.run(command, env={"TENON_BACKENDS": "absent"}, capture_output=True, text=True, check=False)
    assert failure.returncode == 1 and '"absent"' in failure.stderr


def test_a_plugin_builds_with_cmake_against_a_moved_stage(moved, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(leaky C)
        find_package(tenon-sdk REQUIRED)
        add_library(tenon_leaky MODULE {ROOT}/samples/host_backend/leaky.c)
        target_link_libraries(tenon_leaky PRIVATE tenon::sdk m)
    """)
    output_of("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={moved}")
    output_of("ninja", "-C", tmp_path / "build")
    assert symbols(tmp_path / "build/libtenon_leaky.so", "--defined-only") == ["tenon_plugin_entry"]
