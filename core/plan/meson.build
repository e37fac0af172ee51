core_sources += files(
  'arena_layout.cpp',
  'cache_entry.cpp',
  'capacity.cpp',
  'compile_cache.cpp',
  'concrete_types.cpp',
  'operation.cpp',
  'placement_review.cpp',
  'plan.cpp',
  'plan_writer.cpp',
  'planner.cpp',
  'prepared_kernel.cpp',
  'refit.cpp',
  'region_services.cpp',
  'schedule.cpp',
  'shape_table.cpp',
)

# Only xxHash's header is used.
core_dependencies += dependency('libxxhash', include_type: 'system').partial_dependency(compile_args: true)
