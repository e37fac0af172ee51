test_sources += files('broadcast_test.cpp', 'number_formats_test.cpp', 'random_test.cpp')
