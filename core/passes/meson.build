core_sources += files(
  'backend_pass.cpp',
  'dataflow.cpp',
  'fold_constants.cpp',
  'fold_sizes.cpp',
  'graph_views.cpp',
  'merge_repeats.cpp',
  'placement.cpp',
  'placement_policy.cpp',
  'region_editor.cpp',
  'remove_dead.cpp',
  'switches.cpp',
)
