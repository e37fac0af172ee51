project('openvino', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++20'])

library = get_option('library')
assert(import('fs').is_file(library), 'set -Dlibrary to the path of libopenvino_c.so')

shared_module(
  'tenon_openvino',
  'openvino.cpp',
  dependencies: dependency('tenon-sdk'),
  link_args: library,
  build_rpath: import('fs').parent(library),
  install_rpath: '$ORIGIN',
  gnu_symbol_visibility: 'inlineshidden',
  install: true,
)
