test_sources += files('../hardening/failing_allocations.cpp', 'failures_test.cpp', 'programs_test.cpp', 'values_test.cpp')
test_dependencies += [c_api, declare_dependency(link_args: '-Wl,--wrap=posix_memalign')]
