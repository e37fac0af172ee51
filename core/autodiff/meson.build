core_sources += files(
  'backward_pass.cpp',
  'chain_rule.cpp',
  'differentiate.cpp',
  'recipe.cpp',
  'recording.cpp',
  'tape.cpp',
  'variables.cpp',
)
