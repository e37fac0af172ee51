# What makes the benchmark's models. `./dev bench` installs it under build/bench/env, and adds the peers from PyPI.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - numpy=2.4
  - ml_dtypes=0.5
  - pytorch=2.13=cpu*
  - torchvision=0.28=cpu*
  - transformers=5.17
  - pip:
      - onnx==1.24.0
      - onnx-ir  # ONNX Runtime's 4-bit quantiser and genai's builder import it
