# Each folder builds to a program of its own: ops/math to tests/ops_math_tests. Beside it stand the backends and
# plugins that it loads, other than `reference`. Its meson.build adds to test_sources, and may add to
# test_dependencies, to test_plugins that are built only for it, and to test_runs, the arguments of each further run.
cpu = [cpu_onednn, onednn_api]
test_folders = {
  'shape_inference': [],
  'os': [],
  'graph': [],
  'ops': [],
  'ops/tensor': [],
  'ops/math': [],
  'ops/nn': [],
  'ops/flow': [],
  'infer': [],
  'onnx': [],
  'files': [],
  'loader': [cpu],
  'kit': [],
  'passes': [cpu],
  'plan': [cpu],
  'engine': [],
  'execute': [cpu, foo],
  'eager': [cpu, foo, ort_contrib],
  'backends/cpu-onednn': [cpu, ort_contrib],
  'backends/cuda': [cpu, bcq, ort_contrib],
  'backends/foo': [foo],
  'sparse': [cpu, foo],
  'tracing': [foo],
  'plugins': [cpu, bcq, ort_contrib, sample_plugins],
  'gradients': [cpu],
  'c_api': [foo],
  'compatibility': [],
  'isolation': [cpu, foo, ort_contrib, tenon_worker],
  'hardening': [cpu, foo],
}

# Tests take longer to compile than to run.
test_settings = {
  'build_by_default': false,
  'override_options': ['optimization=0'],
  'implicit_include_directories': false,
}
subdir('support')

foreach folder, loaded : test_folders
  test_sources = []
  test_dependencies = [test_support]
  test_plugins = [reference, loaded]
  test_runs = {}
  subdir(folder)
  if test_sources.length() > 0
    test_program = executable(
      folder.underscorify() + '_tests',
      test_sources,
      dependencies: test_dependencies,
      # As `depends` of the test, their folders would be on LD_LIBRARY_PATH, and no dependency could be missing.
      link_depends: test_plugins,
      kwargs: test_settings,
    )
    test(folder, test_program, timeout: 600)
    foreach suite, run_arguments : test_runs
      test(folder, test_program, args: run_arguments, suite: suite, timeout: 600)
    endforeach
  endif
endforeach

# What the Python tests use besides the install.
subdir('cli')
alias_target(
  'python_test_needs',
  has_cuda ? cuda_simulations : [],
  cli_test_plugins,
  unruly,
  sample_plugins,
  train_digits,
)
