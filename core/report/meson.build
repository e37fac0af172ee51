core_sources += files('device_clock.cpp', 'plan_report.cpp', 'shapes_report.cpp', 'table.cpp', 'timeline.cpp')
core_dependencies += dependency('nlohmann_json', include_type: 'system')
