# New projects are copies of the samples, which the build and the tests keep working.
template_texts = {}
foreach key, file : {
  'op_build': 'custom_op_cpp/meson.build',
  'op_source': 'custom_op_cpp/swiglu.cpp',
  'wheel_build': 'custom_op_cpp/wheel/meson.build',
  'wheel_project': 'custom_op_cpp/wheel/pyproject.toml',
  'backend_build': 'host_backend/meson.build',
  'backend_source': 'host_backend/leaky.c',
  'device_build': 'device_backend/meson.build',
  'device_source': 'device_backend/toydevice.cpp',
  'compiler_build': 'compiler_backend/meson.build',
  'compiler_source': 'compiler_backend/toycompiler.cpp',
}
  template_texts += {key: import('fs').read(meson.project_source_root() / 'samples' / file)}
endforeach
configure_file(input: 'sample_texts.hpp.in', output: 'sample_texts.hpp', configuration: template_texts)

cli_sources += files('new.cpp', 'one_node_model.cpp')
