test_sources += files('graph_test.cpp', 'messages_test.cpp', 'suggestion_test.cpp')
