project('foo', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++20'])

# Designated initializers leave out the slots that are meant to be empty.
add_project_arguments('-Wno-missing-field-initializers', language: 'cpp')

shared_module(
  'tenon_foo',
  'assembler.cpp',
  'caches.cpp',
  'device.cpp',
  'fusions.cpp',
  'instructions.cpp',
  'kernels.cpp',
  'plugin.cpp',
  'regions.cpp',
  'simulator.cpp',
  'super_operators.cpp',
  dependencies: [dependency('tenon-sdk'), dependency('threads')],
  gnu_symbol_visibility: 'inlineshidden',
)
