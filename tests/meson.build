# Each folder builds to a program of its own: ops/math to tests/ops_math_tests. Its meson.build adds to
# test_sources, and may add to test_dependencies, to test_plugins that are built only for it, and to test_runs, the
# arguments of each further run.
test_folders = [
  'shape_inference',
  'os',
  'graph',
  'ops',
  'ops/tensor',
  'ops/math',
  'ops/nn',
  'ops/flow',
  'infer',
  'onnx',
  'files',
  'loader',
  'kit',
  'passes',
  'plan',
  'engine',
  'execute',
  'eager',
  'backends/reference',
  'backends/cpu-onednn',
  'backends/cuda',
  'backends/foo',
  'sparse',
  'tracing',
  'plugins',
  'gradients',
  'compatibility',
  'hardening',
]

# Tests take longer to compile than to run.
test_settings = {
  'build_by_default': false,
  'override_options': ['optimization=0'],
  'implicit_include_directories': false,
}
subdir('support')

foreach folder : test_folders
  test_sources = []
  test_dependencies = [test_support]
  test_plugins = []
  test_runs = {}
  subdir(folder)
  if test_sources.length() > 0
    test_program = executable(
      folder.underscorify() + '_tests',
      test_sources,
      dependencies: test_dependencies,
      link_depends: test_plugins,
      kwargs: test_settings,
    )
    test(folder, test_program, timeout: 600)
    foreach suite, run_arguments : test_runs
      test(folder, test_program, args: run_arguments, suite: suite, timeout: 600)
    endforeach
  endif
endforeach

subdir('cli')
