# The backend opens this file when a model first needs oneDNN: see api.hpp.
onednn_api = shared_module(
  'api',
  files('api.cpp'),
  name_prefix: '',
  include_directories: '..',
  dependencies: onednn,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,--no-undefined'],
  link_depends: 'exports.map',
  install: true,
  install_dir: folders['lib'] / 'tenon' / 'onednn',
  install_rpath: '$ORIGIN/../..',
)

cpu_sources += files('descriptors.cpp', 'library.cpp', 'packed_weights.cpp', 'post_ops.cpp', 'primitive.cpp')
