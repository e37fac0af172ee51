test_sources += files('config_test.cpp', 'npy_test.cpp')
