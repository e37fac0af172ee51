# Real clients of ONNX Runtime, which `./dev test` installs under build/clients and runs unchanged.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - numpy=2.4
  - ml_dtypes=0.5
  - pytorch=2.13=cpu*  # silero-vad imports it, and PyPI's build would bring CUDA
  - pip:
      - onnxruntime==1.32.0
      - faster-whisper==1.2.1
      - magika==1.0.3
      - piper-tts==1.8.0
      - silero-vad==6.3
