test_sources += files('static_inferer_test.cpp')
