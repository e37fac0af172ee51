reference_sources += files('family.cpp')
