test_sources += files()
