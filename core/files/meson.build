core_dependencies += dependency('tomlplusplus', include_type: 'system').partial_dependency(includes: true)
core_sources += files(
  'config_file.cpp',
  'config_text.cpp',
  'npy.cpp',
  'npy_header.cpp',
)
