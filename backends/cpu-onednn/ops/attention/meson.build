cpu_sources += files(
  'attention.cpp',
  'flash.cpp',
  'group_query.cpp',
  'query_tile.cpp',
  'rotary.cpp',
  'staged_matmuls.cpp',
  'standard_operator.cpp',
  'tile_masks.cpp',
)
cpu_highway_sources += files('loops.cpp')
