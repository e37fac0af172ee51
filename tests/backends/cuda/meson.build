if has_cuda
  subdir('simulation')
  test_plugins += [cuda_simulations, cuda_backend, bcq_cuda, tenon_program]
  test_dependencies += [cuda_internals]
  test_sources += files(
    'attention_test.cpp',
    'convolution_test.cpp',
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
  # Without a GPU, this run is reported as skipped.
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
