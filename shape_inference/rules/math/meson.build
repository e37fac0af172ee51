shape_inference_sources += files(
  'classical.cpp',
  'contents.cpp',
  'einsum.cpp',
  'elementwise.cpp',
  'linear_algebra.cpp',
  'operands.cpp',
  'packing.cpp',
  'quantization.cpp',
  'random.cpp',
  'reduction.cpp',
  'signal.cpp',
  'text.cpp',
)
