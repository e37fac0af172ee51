test_sources += files('differential_test.cpp', 'placement_test.cpp', 'region_finder_test.cpp', 'simplify_test.cpp')
