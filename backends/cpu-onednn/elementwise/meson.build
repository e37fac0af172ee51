cpu_sources += files(
  'activation.cpp',
  'chain.cpp',
  'chain_pass.cpp',
  'float_loops.cpp',
  'operation.cpp',
  'typed_loops.cpp',
)
