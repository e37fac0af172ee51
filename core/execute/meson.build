core_sources += files(
  'ahead_of_time.cpp',
  'bound_plan.cpp',
  'completion.cpp',
  'devices.cpp',
  'execution_context.cpp',
  'executor.cpp',
  'feeds.cpp',
  'kernel_call.cpp',
  'model.cpp',
  'platform.cpp',
  'results.cpp',
  'step_events.cpp',
  'transfers.cpp',
  'workspace.cpp',
)
subdir('flow')
