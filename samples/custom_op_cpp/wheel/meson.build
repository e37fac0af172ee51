project('swiglu', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++20'])

python = import('python').find_installation(pure: false)
# The SDK is part of the tenon-runtime package.
prefix = run_command(python, '-c', 'import tenon; print(tenon.prefix())', check: true).stdout().strip()

shared_module(
  'tenon_swiglu',
  'swiglu.cpp',
  cpp_args: '-I' + prefix / 'include',
  link_args: ['-Wl,--version-script=' + prefix / 'share/tenon/plugin.map', '-Wl,--no-undefined'],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: python.get_install_dir() / 'swiglu_plugin',
)
