core_sources += files('calls.cpp', 'extraction.cpp', 'save.cpp', 'sketch.cpp', 'trace.cpp', 'tracer.cpp', 'value.cpp', 'work.cpp')
