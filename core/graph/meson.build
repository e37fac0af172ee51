core_sources += files('graph.cpp', 'suggestion.cpp')
