core_sources += files('graph.cpp', 'limit_checks.cpp', 'remedies.cpp', 'suggestion.cpp')
