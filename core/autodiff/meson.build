core_sources += files(
  'backward_call.cpp',
  'backward_pass.cpp',
  'chain_rule.cpp',
  'differentiate.cpp',
  'recording.cpp',
  'tape.cpp',
  'variables.cpp',
)
