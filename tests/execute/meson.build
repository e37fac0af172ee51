test_sources += files(
  'allocation_test.cpp',
  'append_test.cpp',
  'carry_test.cpp',
  'chosen_outputs_test.cpp',
  'fork_test.cpp',
  'memory_test.cpp',
  'mixed_placement_test.cpp',
  'program_test.cpp',
  'refit_test.cpp',
  'support_test.cpp',
)
