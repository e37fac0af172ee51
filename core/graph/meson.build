core_sources += files('graph.cpp', 'limit_checks.cpp', 'suggestion.cpp')
