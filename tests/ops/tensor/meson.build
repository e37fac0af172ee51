test_sources += files('kernels_test.cpp', 'rules_test.cpp')
