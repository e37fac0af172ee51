# The pinned toolchain and libraries that ./dev installs under build/env.
channels: [conda-forge, nodefaults]
dependencies:
  # Building
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - meson=1.12
  - ninja=1.13
  - cmake=4.4
  - pkg-config=0.29
  - ccache=4.14
  - patchelf=0.19
  # Libraries
  - onednn=3.13.4=threadpool*
  - libhwy=1.4
  - pcre2=10.47
  - libprotobuf=7.35
  - xxhash=0.8
  - fmt=12.1
  - cli11=2.7
  - tomlplusplus=3.3
  - nlohmann_json=3.12
  - onnxruntime-cpp=1.24.2=*cpu  # The execution provider takes its headers alone
  # The sample in samples/openvino_backend. Loading a blob takes the IR frontend.
  - libopenvino-intel-cpu-plugin=2026.4.0
  - libopenvino-onnx-frontend=2026.4.0
  - libopenvino-ir-frontend=2026.4.0
  # What the onnx package below needs, and ONNX's text parser for the C++ tests
  - python=3.11
  - protobuf=7.35
  - typing_extensions=4
  - numpy=2.4
  - libonnx=1.22
  # The Python package
  - nanobind=2.12
  - meson-python=0.20
  - dlpack=1.3
  - ml_dtypes=0.5
  - pip=26.2
  - wheel=0.48
  # Testing and linting
  - doctest=2.5
  - rapidcheck=2023.4.13
  - pytest=9.1
  - scipy=1.17
  - distributed=2026.8
  - tqdm=4.70
  - clang-tools=22.1
  - clang-22=22.1  # Compiles the sanitized trees, and has the built-in headers that clang-tidy reads
  - lld=22.1
  - llvm-tools-22=22.1  # Gives sanitizers' reports their files and lines
  - ruff=0.16
  - mypy=2.3
  - shellcheck=0.11
  # ONNX's .proto files, and its node tests and evaluator. PyPI has each release first.
  - pip:
      - onnx==1.24.0
      - onnxruntime==1.32.0  # Hosts the execution provider in the tests, and is what tenon.ort is compared with
      - auditwheel==6.8.2  # Checks the wheels' tags
