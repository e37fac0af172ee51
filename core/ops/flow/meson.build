core_sources += files('family.cpp', 'scan_layout.cpp')
