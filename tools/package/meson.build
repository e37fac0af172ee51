# Package files find the install from where they lie, so that it can be moved.
package_settings = {
  'version': meson.project_version(),
  'major_version': meson.project_version().split('.')[0],
  'libdir': get_option('libdir'),
  'includedir': get_option('includedir'),
  'datadir': get_option('datadir'),
  'up_from_libdir': import('fs').relative_to(get_option('prefix'), get_option('prefix') / get_option('libdir')),
}

if not is_wheel
  install_data(meson.project_source_root() / 'LICENSE', install_dir: folders['data'] / 'tenon/licenses')
endif

# How projects that build against the install find it: `tenon-sdk` for a plugin, `tenon` for an app in C++, and
# `tenon-app` for one in C.
foreach package : is_wheel ? ['tenon-sdk'] : ['tenon-sdk', 'tenon', 'tenon-app']
  cmake_folder = folders['lib'] / 'cmake' / package
  foreach name, folder : {
    package + '.pc': folders['lib'] / 'pkgconfig',
    package + 'Config.cmake': cmake_folder,
  }
    configure_file(input: name + '.in', output: name, configuration: package_settings, install_dir: folder)
  endforeach
  # The install folder of the cmake module's version file is one that meson-python cannot map into a wheel.
  configure_file(
    input: 'ConfigVersion.cmake.in',
    output: package + 'ConfigVersion.cmake',
    configuration: package_settings,
    install_dir: cmake_folder,
  )
endforeach
