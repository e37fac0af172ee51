core_sources += files('calls.cpp', 'extraction.cpp', 'save.cpp', 'trace.cpp', 'trace_graph.cpp', 'tracer.cpp', 'value.cpp', 'work.cpp')
