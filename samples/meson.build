# Each folder is a Meson project of its own, which builds against the install. These copies are for the tests.
foreach name, source : {
  'swiglu': 'custom_op_cpp/swiglu.cpp',
  'swiglu_c': 'custom_op_c/swiglu.c',
  'leaky': 'host_backend/leaky.c',
}
  shared_module(
    'tenon_' + name,
    source,
    dependencies: [backend_api, meson.get_compiler('c').find_library('m')],
    kwargs: plugin_settings + {'install': false},
  )
endforeach

# What `./dev run` runs.
executable('read_digit', 'app/read_digit.cpp', dependencies: libtenon)

executable('train_digits', 'training/train_digits.cpp', dependencies: libtenon)

# FOO is installed with the other backends.
foo_sources = []
foreach name : ['assembler', 'device', 'fusions', 'instructions', 'kernels', 'plugin', 'regions', 'simulator', 'super_operators']
  foo_sources += 'vendor_backend' / name + '.cpp'
endforeach
shared_module('tenon_foo', foo_sources, dependencies: [backend_api, threads], kwargs: plugin_settings)
