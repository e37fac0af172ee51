test_sources += files('device_test.cpp', 'passes_test.cpp')
test_dependencies += relay_dependency
test_plugins += relay
