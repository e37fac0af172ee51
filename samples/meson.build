# Each folder is a Meson project of its own, which builds against the install. These copies are for the tests.
sample_plugins = []
foreach name, source : {
  'swiglu': 'custom_op_cpp/swiglu.cpp',
  'swiglu_c': 'custom_op_c/swiglu.c',
  'leaky': 'host_backend/leaky.c',
  'toydevice': 'device_backend/toydevice.cpp',
  'toycompiler': 'compiler_backend/toycompiler.cpp',
}
  sample_plugins += shared_module(
    'tenon_' + name,
    source,
    dependencies: [backend_api, meson.get_compiler('c').find_library('m')],
    build_by_default: false,
    kwargs: plugin_settings + {'install': false},
  )
endforeach

openvino_c = fmt.get_variable(pkgconfig: 'libdir', default_value: '.') / 'libopenvino_c.so.2026.4.0'
if import('fs').is_file(openvino_c)
  sample_plugins += shared_module(
    'tenon_openvino',
    'openvino_backend/openvino.cpp',
    dependencies: [backend_api, declare_dependency(link_args: openvino_c)],
    build_rpath: import('fs').parent(openvino_c),
    build_by_default: false,
    kwargs: plugin_settings + {'install': false},
  )
endif

# What `./dev run` runs.
read_digit = executable('read_digit', 'app/read_digit.cpp', dependencies: libtenon)
alias_target('first_run', read_digit, cpu_onednn, reference)

executable('read_digit_c', 'app_c/read_digit.c', dependencies: libtenon_app, build_by_default: not is_wheel)

train_digits = executable('train_digits', 'training/train_digits.cpp', dependencies: libtenon)

# FOO is installed with the other backends.
foo_sources = []
foreach name : [
  'assembler', 'caches', 'device', 'fusions', 'instructions', 'kernels', 'plugin', 'regions', 'simulator',
  'super_operators',
]
  foo_sources += 'vendor_backend' / name + '.cpp'
endforeach
foo = shared_module('tenon_foo', foo_sources, dependencies: [backend_api, threads], kwargs: plugin_settings)
