cpu_sources += files(
  'gather.cpp',
  'masks.cpp',
  'rearrangement.cpp',
  'rearranging.cpp',
  'scatter.cpp',
  'tensor_scatter.cpp',
)
