core_sources += files(
  'connection.cpp',
  'isolate.cpp',
  'message.cpp',
  'protocol.cpp',
  'region.cpp',
  'remote_claim.cpp',
  'remote_kernel.cpp',
  'remote_operators.cpp',
  'remote_region.cpp',
  'shared_weights.cpp',
  'worker.cpp',
)
