test_sources += files('processors_test.cpp', 'thread_pool_test.cpp')
