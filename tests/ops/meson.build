test_sources += files('definition_test.cpp', 'vocabulary_test.cpp')
