# Each folder builds to a program of its own: ops/math to tests/ops_math_tests. Its meson.build adds to
# test_sources, and may add to test_dependencies.
test_folders = [
  'kit',
  'shape_inference',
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
  'passes',
  'plan',
  'execute',
  'backends/reference',
  'backends/cpu-onednn',
  'backends/cuda',
  'backends/foo',
  'plugins',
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
  subdir(folder)
  if test_sources.length() > 0
    test_program = executable(
      folder.underscorify() + '_tests',
      test_sources,
      dependencies: test_dependencies,
      kwargs: test_settings,
    )
    test(folder, test_program, timeout: 600)
  endif
endforeach

subdir('tools')
