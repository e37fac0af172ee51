test_sources += files('control_flow_test.cpp', 'differences.cpp', 'operators_test.cpp', 'programs_test.cpp', 'tape_test.cpp')
test_dependencies += relay_dependency
test_plugins += relay
