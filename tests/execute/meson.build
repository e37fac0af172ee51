test_sources += files('allocation_test.cpp', 'program_test.cpp')
