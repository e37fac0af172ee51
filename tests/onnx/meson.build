test_sources += files('functions_test.cpp', 'import_test.cpp', 'payloads_test.cpp', 'subgraphs_test.cpp', 'value_files_test.cpp')
