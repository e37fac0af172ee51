# The package `tenon`. Outside a wheel it is installed into python/ of the prefix, with links to the other folders.
nanobind = run_command(python, '-c', 'import nanobind; print(nanobind.source_dir())', check: false)
wanted = get_option('python').require(nanobind.returncode() == 0, error_message: 'nanobind cannot be imported')
python_headers = python.dependency(required: wanted, include_type: 'system')
if not python_headers.found()
  subdir_done()
endif

nanobind_root = import('fs').parent(nanobind.stdout().strip())
binding = declare_dependency(
  dependencies: python_headers.as_system(),
  # The domain keeps our types and exceptions apart from those of other modules that use nanobind, as onnx does.
  compile_args: [
    '-isystem' + nanobind_root / 'include',
    '-isystem' + nanobind_root / 'ext/robin_map/include',
    '-DNB_DOMAIN=tenon',
    '-fno-strict-aliasing',
  ],
)
nanobind_library = static_library(
  'nanobind',
  nanobind_root / 'src/nb_combined.cpp',
  dependencies: binding,
  gnu_symbol_visibility: 'hidden',
  override_options: ['werror=false', 'warning_level=0'],
  cpp_args: '-w',
)

package_folder = is_wheel ? python.get_install_dir() / 'tenon' : 'python' / 'tenon'
python.extension_module(
  '_native',
  files(
    'native/awaiting.cpp',
    'native/callbacks.cpp',
    'native/calls.cpp',
    'native/custom_ops.cpp',
    'native/device_memory.cpp',
    'native/logging.cpp',
    'native/maps.cpp',
    'native/memory.cpp',
    'native/module.cpp',
    'native/plain_calls.cpp',
    'native/programs.cpp',
    'native/tensor_type.cpp',
  ),
  implicit_include_directories: false,
  dependencies: [core, binding],
  link_with: nanobind_library,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'native/exports.map',
  link_depends: files('native/exports.map'),
  install: true,
  install_dir: package_folder,
  install_rpath: '$ORIGIN/lib',
)
install_subdir('tenon', install_dir: package_folder, strip_directory: true, exclude_directories: '__pycache__')
if not is_wheel
  foreach kind, name : {'bin': 'bin', 'lib': 'lib', 'include': 'include', 'data': 'share'}
    install_symlink(name, pointing_to: '../..' / folders[kind], install_dir: package_folder)
  endforeach
endif
