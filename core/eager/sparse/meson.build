core_sources += files('conversions.cpp', 'dispatch.cpp', 'fallback.cpp', 'lowering.cpp', 'parts.cpp', 'sparse.cpp')
