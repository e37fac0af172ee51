reference_sources += files('components.cpp')
