cpu_sources += files(
  'gather.cpp',
  'rearrangement.cpp',
  'rearranging.cpp',
  'strided_copy.cpp',
  'token_pass.cpp',
  'transpose.cpp',
)
