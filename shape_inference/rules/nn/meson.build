shape_inference_sources += files(
  'attention.cpp',
  'convolution.cpp',
  'normalization.cpp',
  'operands.cpp',
  'pooling.cpp',
  'recurrent.cpp',
  'resize.cpp',
  'sampling.cpp',
  'window.cpp',
)
