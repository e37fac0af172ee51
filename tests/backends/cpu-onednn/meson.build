test_sources += files(
  'bfloat16_convolution_test.cpp',
  'comparison.cpp',
  'convolution_fusion_test.cpp',
  'convolution_test.cpp',
  'exactness_test.cpp',
  'kernel_choice_test.cpp',
  'memory_test.cpp',
  'quantized_convolution_test.cpp',
  'spatial_test.cpp',
  'training_test.cpp',
)
test_dependencies += [highway, declare_dependency(include_directories: '../../../backends/cpu-onednn')]
subdir('dense')
