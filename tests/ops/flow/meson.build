test_sources += files('control_flow_test.cpp', 'maps_test.cpp', 'sequences_test.cpp')
