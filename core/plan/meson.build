core_sources += files(
  'arena_layout.cpp',
  'operation.cpp',
  'plan_writer.cpp',
  'planner.cpp',
  'prepared_kernel.cpp',
  'schedule.cpp',
)
