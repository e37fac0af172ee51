test_sources += files('differences.cpp', 'operators_test.cpp', 'programs_test.cpp', 'tape_test.cpp')
test_dependencies += relay_dependency
test_plugins += relay
