# The tests of this folder are pytest's, and run on the staged program. They load this backend.
cli_test_plugins = []
cli_test_plugins += shared_module(
  'tenon_faulty',
  'faulty_backend.c',
  dependencies: backend_api,
  gnu_symbol_visibility: 'hidden',
  build_by_default: false,
)

# For `tenon tune`.
foreach name, op : {'slow-neg': 'Neg', 'slow-relu': 'Relu'}
  cli_test_plugins += shared_module(
    'tenon_' + name,
    'lopsided_backend.c',
    c_args: ['-DNAME="@0@"'.format(name), '-DSLOW_OP="@0@"'.format(op)],
    dependencies: backend_api,
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
  )
endforeach

# For `tenon plugin check`. The second exports one symbol too many.
foreach name, arguments : {'planted': [], 'planted_export': ['-DPLANTED_EXPORT']}
  cli_test_plugins += shared_module(
    name,
    'planted_backend.c',
    c_args: arguments,
    dependencies: [backend_api, threads, meson.get_compiler('c').find_library('m')],
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
  )
endforeach

# Its faults are in what its kernels compute.
cli_test_plugins += shared_module(
  'planted_layers',
  'planted_layers.cpp',
  dependencies: backend_api,
  link_args: plugin_settings['link_args'],
  gnu_symbol_visibility: 'inlineshidden',
  build_by_default: false,
)
