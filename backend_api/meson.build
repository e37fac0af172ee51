backend_api = declare_dependency(include_directories: 'include')

# What every backend and plugin is built with. They get no other include path of the project.
plugin_map = files('plugin.map')
plugin_settings = {
  'gnu_symbol_visibility': 'inlineshidden',
  'link_args': ['-Wl,--version-script=' + meson.current_source_dir() / 'plugin.map', '-Wl,--no-undefined'],
  'link_depends': plugin_map,
  'install': true,
  'install_dir': folders['lib'] / 'tenon',
  'install_rpath': '$ORIGIN/..',
}

install_subdir('include/tenon', install_dir: folders['include'])
install_data(plugin_map, install_dir: folders['data'] / 'tenon')

# For the plugins that include kit/regex.hpp.
pcre2 = dependency('libpcre2-8', include_type: 'system')
