cpu_sources += files()
