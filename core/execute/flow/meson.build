core_sources += files(
  'control.cpp',
  'core_segment.cpp',
  'device_rows.cpp',
  'maps.cpp',
  'operators.cpp',
  'parts.cpp',
  'sequences.cpp',
)
