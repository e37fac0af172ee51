test_sources += files('engine_test.cpp')
