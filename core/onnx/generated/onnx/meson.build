# upb's code for ONNX's messages, made from the .proto files of the `onnx` Python package.
# protoc writes into a folder named like the package, which is why this one is.
site_packages = run_command(
  find_program('python3'),
  '-c',
  'import importlib.util, pathlib; print(pathlib.Path(importlib.util.find_spec("onnx").origin).parents[1])',
  check: true,
).stdout().strip()

generated_root = meson.current_build_dir() / '..'
onnx_generated = custom_target(
  'onnx_messages',
  input: [site_packages / 'onnx/onnx-ml.proto', site_packages / 'onnx/onnx-data.proto'],
  output: [
    'onnx-ml.upb.h',
    'onnx-ml.upb_minitable.h',
    'onnx-ml.upb_minitable.c',
    'onnx-data.upb.h',
    'onnx-data.upb_minitable.h',
    'onnx-data.upb_minitable.c',
  ],
  command: [
    find_program('protoc'),
    '--plugin=protoc-gen-upb=' + find_program('protoc-gen-upb').full_path(),
    '--plugin=protoc-gen-upb_minitable=' + find_program('protoc-gen-upb_minitable').full_path(),
    '--proto_path=' + site_packages,
    '--upb_out=' + generated_root,
    '--upb_minitable_out=' + generated_root,
    '@INPUT@',
  ],
)

upb = dependency('upb', static: true, include_type: 'system')
# upb calls this library but does not list it, and its own .pc file would bring in Abseil.
utf8_range = meson.get_compiler('c').find_library('utf8_range', dirs: upb.get_variable('libdir'))
generated_headers = include_directories('..', is_system: true)

onnx_schema = declare_dependency(
  sources: [onnx_generated[0], onnx_generated[1], onnx_generated[3], onnx_generated[4]],
  include_directories: generated_headers,
  dependencies: [upb, utf8_range],
  link_with: static_library(
    'onnx_messages',
    onnx_generated,
    include_directories: generated_headers,
    dependencies: upb,
    gnu_symbol_visibility: 'hidden',
    override_options: ['warning_level=0', 'werror=false', 'unity=off'],
  ),
)
