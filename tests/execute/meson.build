test_sources += files('allocation_test.cpp', 'fork_test.cpp', 'memory_test.cpp', 'program_test.cpp')
