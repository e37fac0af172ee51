cuda_sources += files(
  'chain_program.cpp',
  'chains.cpp',
  'channels_last.cpp',
  'copies.cpp',
  'generating.cpp',
  'indexing.cpp',
  'rearranging.cpp',
  'repack.cpp',
  'rows.cpp',
  'strides.cpp',
)
