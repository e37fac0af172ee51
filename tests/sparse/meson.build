test_sources += files('arrays_test.cpp', 'calls_test.cpp', 'plugin_test.cpp')
test_dependencies += relay_dependency
test_plugins += relay
