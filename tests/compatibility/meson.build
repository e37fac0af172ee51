# sdk-1.0 has the C ABI as it was released, and plugins written for it.
# A newer compiler may warn of them, and must still build them.
released_settings = test_settings + {
  'override_options': ['optimization=0', 'werror=false'],
  'gnu_symbol_visibility': 'inlineshidden',
  # With no unwind tables, an exception that the host lets into a C plugin ends the process.
  'c_args': ['-Wno-unused-parameter', '-fno-asynchronous-unwind-tables'],
}

later_headers = custom_target(
  input: 'later_headers.py',
  output: 'later_headers.h',
  command: [python, '@INPUT@', meson.project_source_root() / 'backend_api/include', '@OUTPUT@', '@DEPFILE@'],
  depfile: 'later_headers.d',
)

# Each plugin is built with the headers of 1.0 and with today's, and with made-up later ones.
released_plugins = []
foreach variant, headers : {
  'released': declare_dependency(include_directories: 'sdk-1.0/include'),
  'current': backend_api,
  'later': declare_dependency(
    dependencies: backend_api,
    sources: later_headers,
    compile_args: ['-include', later_headers.full_path()],
  ),
}
  foreach source : ['compiler.c', 'device.c', 'operators.c']
    released_plugins += shared_module(
      source.split('.')[0] + '_' + variant,
      'sdk-1.0/plugins' / source,
      dependencies: [headers, threads],
      kwargs: released_settings,
    )
  endforeach
endforeach

# These two follow the manual, and are built with today's headers.
kit_plugin = shared_module('kit', 'kit_plugin.cpp', dependencies: [backend_api, threads], kwargs: released_settings)
documented_app = executable('app', 'app.cpp', dependencies: libtenon, kwargs: released_settings)
test('compatibility', documented_app, args: import('fs').parent(reference.full_path()), depends: reference, suite: 'app')

test_sources += files('plugins_test.cpp')
test_dependencies += declare_dependency(compile_args: '-DRELEASED_FOLDER="@0@"'.format(meson.current_source_dir() / 'sdk-1.0'))
test_plugins += released_plugins + [kit_plugin, documented_app]
