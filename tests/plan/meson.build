test_sources += files('plan_test.cpp', 'subgraphs_test.cpp')
