# Tenon as a plugin execution provider of ONNX Runtime, of which it takes the headers and links nothing.
has_ort_headers = meson.get_compiler('cpp').has_header(
  'onnxruntime/core/session/onnxruntime_ep_c_api.h',
  # They lie in the prefix that has the other libraries' headers.
  dependencies: fmt,
  required: get_option('onnxruntime'),
)
if not has_ort_headers
  subdir_done()
endif

# It holds the core, since a wheel has no libtenon.so, and sees only the public headers.
shared_module(
  'tenon-onnxruntime',
  files(
    'factory.cpp',
    'fused_kernel.cpp',
    'model_writer.cpp',
    'options.cpp',
    'partition.cpp',
    'placeholders.cpp',
    'provider.cpp',
    'region.cpp',
    'tensors.cpp',
  ),
  include_directories: public_headers,
  implicit_include_directories: false,
  dependencies: [backend_api, fmt, onnx_schema, core.partial_dependency(links: true, link_args: true)],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    '-Wl,--no-undefined',
    # ONNX Runtime closes it when it is unregistered, but plugins stay loaded, and may still point into it.
    '-Wl,-z,nodelete',
  ],
  link_depends: files('exports.map'),
  install: true,
  install_dir: folders['lib'],
  install_rpath: '$ORIGIN',
)
