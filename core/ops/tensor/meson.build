core_sources += files('family.cpp')
