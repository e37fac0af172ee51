# The backends here are built for the ABI of release 1.0.
unruly_settings = released_settings + {'include_directories': include_directories('../compatibility/sdk-1.0/include')}
unruly = shared_module('tenon_unruly', 'unruly_backend.c', dependencies: threads, kwargs: unruly_settings)
test_plugins += [unruly, released_plugins[1], released_plugins[2]]
test_plugins += shared_module(
  'tenon_cramped',
  'unruly_backend.c',
  dependencies: declare_dependency(compile_args: '-DAS_DEVICE', dependencies: threads),
  kwargs: unruly_settings,
)

# Two vendors, each with a library of its own under one soname.
foreach op, factor : {'Neg': -1, 'Abs': 2}
  dependency_file = shared_library(
    'dependency_of_' + op,
    'vendor_backend.c',
    c_args: '-DFACTOR=@0@'.format(factor),
    link_args: '-Wl,-soname,libdependency.so.1',
    build_by_default: false,
  )
  test_plugins += shared_module(
    'vendor_of_' + op,
    'vendor_backend.c',
    c_args: '-DOP="@0@"'.format(op),
    dependencies: backend_api,
    link_with: dependency_file,
    build_by_default: false,
  )
endforeach

test_sources += files('crashes_test.cpp', 'failover_test.cpp', 'loading_test.cpp', 'messages_test.cpp', 'running_test.cpp')
