cpu_sources += files(
  'affine_folding.cpp',
  'conv_stage.cpp',
  'convolution.cpp',
  'linear.cpp',
  'lookup_table.cpp',
  'normalization.cpp',
)
