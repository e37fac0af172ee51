core_sources += files(
  'arena_layout.cpp',
  'cache_entry.cpp',
  'compile_cache.cpp',
  'operation.cpp',
  'plan_writer.cpp',
  'planner.cpp',
  'prepared_kernel.cpp',
  'schedule.cpp',
)

# Only xxHash's header is used.
core_dependencies += dependency('libxxhash', include_type: 'system').partial_dependency(compile_args: true)
