reference_sources += files(
  'attention.cpp',
  'box.cpp',
  'convolution.cpp',
  'family.cpp',
  'grid.cpp',
  'interpolation.cpp',
  'normalization.cpp',
  'pooling.cpp',
  'recurrent.cpp',
  'resize.cpp',
  'softmax.cpp',
  'window.cpp',
)
