project(
  'tenon',
  'c',
  'cpp',
  version: '1.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.3',
  default_options: [
    'buildtype=release',
    'optimization=2',
    'c_std=c11',
    'cpp_std=c++20',
    'warning_level=2',
    'werror=true',
    'libdir=lib',
    # Each target is one translation unit, which compiles several times faster than its files apart.
    'unity=on',
    'unity_size=1000',
  ],
)

# Designated initializers leave out the slots that are meant to be empty.
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: ['c', 'cpp'])
# GCC takes the sources of a unity build for headers, in which an unnamed namespace would be a slip.
add_project_arguments(meson.get_compiler('cpp').get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
add_project_arguments('-DTENON_VERSION="@0@"'.format(meson.project_version()), language: ['c', 'cpp'])

fmt = dependency('fmt', include_type: 'system')
threads = dependency('threads')

# A wheel is an install inside the Python package, less the C++ library.
is_wheel = get_option('wheel')
python = import('python').find_installation(pure: false)
folders = {}
foreach kind : ['bin', 'lib', 'include', 'data']
  folders += {kind: is_wheel ? python.get_install_dir() / 'tenon' / get_option(kind + 'dir') : get_option(kind + 'dir')}
endforeach

subdir('backend_api')
subdir('shape_inference')
subdir('core')
subdir('backends')
subdir('plugins')
subdir('cli')
subdir('integrations/onnxruntime')
subdir('tools/package')
subdir('tools/pages')
subdir('python')
subdir('samples')
subdir('benchmarks')
if dependency('doctest', required: get_option('tests')).found()
  subdir('tests')
endif
