fs = import('fs')
fuzz_targets = static_library('fuzz_targets', 'targets.cpp', dependencies: core, kwargs: test_settings)

test_sources += files('replay_test.cpp')
test_dependencies += declare_dependency(
  link_with: fuzz_targets,
  compile_args: '-DCORPUS_FOLDER="@0@"'.format(fs.relative_to('corpus', meson.project_build_root())),
)

# Only `./dev fuzz` builds it, with a compiler that has libFuzzer.
executable(
  'fuzzer',
  files('fuzzer.cpp', 'wire_mutator.cpp'),
  dependencies: core,
  link_with: fuzz_targets,
  link_args: '-fsanitize=fuzzer',
  kwargs: test_settings,
)
