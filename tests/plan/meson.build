test_sources += files('plan_test.cpp')
