# The C API uses the public C++ API alone. Its library holds its own core and exports nothing of it, so that it keeps
# one soname for a major version, and can share a process with any libstdc++.
c_api_objects = static_library(
  'c_api',
  files('descriptions.cpp', 'errors.cpp', 'loading.cpp', 'running.cpp', 'values.cpp'),
  implicit_include_directories: false,
  dependencies: core,
  build_by_default: false,
)
c_api = declare_dependency(dependencies: core, link_with: c_api_objects)

libtenon_app = declare_dependency(
  include_directories: public_headers,
  link_args: library_search,
  link_with: shared_library(
    'tenon-app',
    link_whole: c_api_objects,
    dependencies: core,
    # Plugins are never unloaded, and they point into the library.
    link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'exports.map', '-Wl,-z,nodelete'],
    link_depends: files('exports.map'),
    soversion: version_parts[0],
    install: not is_wheel,
    install_rpath: '$ORIGIN',
    build_by_default: not is_wheel,
  ),
)
