cuda_sources += files(
  'attention.cpp',
  'attention_pass.cpp',
  'chain_program.cpp',
  'chains.cpp',
  'channels_last.cpp',
  'copies.cpp',
  'indexing.cpp',
  'rearranging.cpp',
  'rows.cpp',
  'strides.cpp',
)
