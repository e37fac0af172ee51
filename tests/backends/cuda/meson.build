if has_cuda
  test_dependencies += [cuda_internals]
  subdir('kernels')
endif
