if has_cuda
  subdir('simulation')
  test_plugins += [cuda_simulations, cuda_backend, bcq_cuda, tenon_program]
  # cuDNN offers the engines that it compiles only if it finds a driver, for which the toolkit's stub will do.
  driver_stub = '-DTENON_DRIVER_STUB="@0@"'.format(cuda_root / 'lib64/stubs/libcuda.so')
  test_dependencies += [cuda_internals, declare_dependency(compile_args: driver_stub)]
  test_sources += files(
    'attention_test.cpp',
    'choices_test.cpp',
    'convolution_test.cpp',
    'deviceless_test.cpp',
    'device_test.cpp',
    'guest_test.cpp',
    'kernels_test.cpp',
    'large_tensors_test.cpp',
    'layers_test.cpp',
    'matmul_test.cpp',
    'networks_test.cpp',
    'operators_test.cpp',
    'quantized_test.cpp',
    'whole_models_test.cpp',
  )
  # These runs are reported as skipped if cuDNN has no deviceless mode, and without a GPU.
  test_runs += {'deviceless': ['--no-skip', '--test-case=with no device*']}
  test_runs += {'gpu': ['--no-skip', '--test-case=on a GPU*']}
  if finds_races
    test_plugins += cuda_on_threads
    test(
      'backends/cuda',
      find_program('find_races.sh'),
      args: [meson.project_build_root() / 'tests/backends_cuda_tests', thread_sanitizer],
      suite: 'races',
      timeout: 600,
    )
  endif
  test(
    'backends/cuda',
    tenon_program,
    args: ['plugin', 'check', cuda_simulations[0]],
    depends: reference,
    env: {'TENON_PLUGIN_PATH': import('fs').parent(reference.full_path())},
    suite: 'kit',
    timeout: 600,
  )
endif
