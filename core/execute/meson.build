core_sources += files(
  'ahead_of_time.cpp',
  'bound_plan.cpp',
  'executor.cpp',
  'feeds.cpp',
  'inspect.cpp',
  'kernel_call.cpp',
  'memory_budget.cpp',
  'model.cpp',
  'platform.cpp',
  'program.cpp',
  'results.cpp',
  'storage.cpp',
  'stream.cpp',
  'tensor.cpp',
  'workspace.cpp',
)
subdir('flow')
