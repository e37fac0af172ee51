# The backend opens this file when a model first needs it: see kernels.hpp.
onednn_kernels = shared_module(
  'kernels',
  files('lrn.cpp', 'primitive.cpp'),
  name_prefix: '',
  include_directories: '..',
  dependencies: [backend_api, dependency('dnnl', method: 'cmake', modules: 'DNNL::dnnl', include_type: 'system')],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,--no-undefined'],
  link_depends: 'exports.map',
  install: true,
  install_dir: folders['lib'] / 'tenon' / 'onednn',
  install_rpath: '$ORIGIN/../..',
)

cpu_sources += files('kernels.cpp')
