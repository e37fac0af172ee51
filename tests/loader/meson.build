relay = shared_module('relay', 'relay_plugin.c', dependencies: backend_api)
relay_dependency = declare_dependency(link_with: static_library(
  'relay_host',
  'relay.cpp',
  dependencies: test_support,
  kwargs: test_settings,
))

# Files that the dynamic loader opens and that are no working plugins.
no_entry = shared_library('no_entry', 'broken_library.c')
test_plugins += shared_module('dependent', 'broken_library.c', c_args: '-DCALLS_OUTSIDE', link_with: no_entry)
test_plugins += shared_module('undefined', 'broken_library.c', c_args: '-DCALLS_OUTSIDE')

test_sources += files(
  'abi_layout.c',
  'abi_values.c',
  'backend_start_test.cpp',
  'loading_test.cpp',
  'views_test.cpp',
)
test_dependencies += relay_dependency
test_plugins += relay
