core_sources += files(
  'attention.cpp',
  'convolutions.cpp',
  'family.cpp',
  'losses.cpp',
  'normalizations.cpp',
  'pools.cpp',
  'recurrent.cpp',
  'sampling.cpp',
  'softmaxes.cpp',
)
