# What makes the benchmark's models. `./dev bench` installs it under build/bench/env, and adds the peers from PyPI.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - numpy=2.4
  - onnx=1.22
  - onnx-ir=0.1  # ONNX Runtime's 4-bit quantiser imports it
  - pytorch=2.13=cpu*
  - torchvision=0.28=cpu*
  - transformers=5.17
