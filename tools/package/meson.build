# Package files find the install from where they lie, so that it can be moved.
package_settings = {
  'version': meson.project_version(),
  'libdir': get_option('libdir'),
  'includedir': get_option('includedir'),
  'datadir': get_option('datadir'),
  'up_from_libdir': import('fs').relative_to(get_option('prefix'), get_option('prefix') / get_option('libdir')),
}

# How projects that build against the install find it: `tenon-sdk` for a plugin, and `tenon` for an app.
foreach package : is_wheel ? ['tenon-sdk'] : ['tenon-sdk', 'tenon']
  cmake_folder = folders['lib'] / 'cmake' / package
  foreach name, folder : {
    package + '.pc': folders['lib'] / 'pkgconfig',
    package + 'Config.cmake': cmake_folder,
  }
    configure_file(input: name + '.in', output: name, configuration: package_settings, install_dir: folder)
  endforeach
  import('cmake').write_basic_package_version_file(
    name: package,
    version: meson.project_version(),
    compatibility: 'SameMajorVersion',
    install_dir: cmake_folder,
  )
endforeach
