# Each folder uses only those before it. Its meson.build lists its core_sources, and may add core_dependencies that
# the later ones get too.
core_folders = [
  'os',
  'graph',
  'ops',
  'infer',
  'onnx',
  'files',
  'loader',
  'passes',
  'plan',
  'memory',
  'engine',
  'observe',
  'execute',
  'isolation',
  'report',
  'eager',
  'autodiff',
  'api',
]

public_headers = include_directories('include')
core_dependencies = [shape_inference, threads]
core_objects = []
foreach folder : core_folders
  core_sources = []
  subdir(folder)
  core_objects += static_library(
    'core_' + folder,
    core_sources,
    include_directories: public_headers,
    implicit_include_directories: false,
    dependencies: core_dependencies,
    gnu_symbol_visibility: 'inlineshidden',
    build_by_default: false,
  ).extract_all_objects(recursive: false)
endforeach
core_library = static_library('core', objects: core_objects)

# The whole core, for the `tenon` program and the tests.
core = declare_dependency(include_directories: public_headers, link_with: core_library, dependencies: core_dependencies)

# The public API alone, for apps.
version_parts = meson.project_version().split('.')
# A linker with a sysroot does not follow a library's run path to what it needs.
library_search = '-Wl,-rpath-link,' + fmt.get_variable(pkgconfig: 'libdir', default_value: '.')
libtenon = declare_dependency(
  include_directories: public_headers,
  dependencies: backend_api,
  link_args: library_search,
  link_with: shared_library(
    'tenon',
    link_whole: core_library,
    dependencies: core_dependencies,
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'tenon.map',
    link_depends: files('tenon.map'),
    # Apps hold Config and the like by value, so only a patch release keeps the binary interface.
    soversion: '@0@.@1@'.format(version_parts[0], version_parts[1]),
    install: not is_wheel,
    install_rpath: '$ORIGIN',
  ),
)
subdir('api/c')
subdir('isolation/worker')
if not is_wheel
  install_subdir('include/tenon', install_dir: folders['include'])
endif
