core_sources += files(
  'chain_rule.cpp',
  'differentiate.cpp',
)
