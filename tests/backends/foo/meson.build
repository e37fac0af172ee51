test_sources += files('device_test.cpp', 'passes_test.cpp', 'residence_test.cpp', 'sharing_test.cpp')
test_dependencies += relay_dependency
test_plugins += relay
