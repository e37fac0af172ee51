if has_cuda
  test_dependencies += [cuda_internals]
  test_sources += files('convolution_test.cpp', 'jobs_test.cpp', 'layers_test.cpp', 'product_test.cpp')
  subdir('kernels')
endif
