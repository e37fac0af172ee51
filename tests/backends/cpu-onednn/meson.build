test_sources += files(
  'comparison.cpp',
  'convolution_fusion_test.cpp',
  'convolution_test.cpp',
  'exactness_test.cpp',
  'memory_test.cpp',
  'quantized_convolution_test.cpp',
  'spatial_test.cpp',
)
test_dependencies += highway
subdir('dense')
