core_sources += files(
  'backward_call.cpp',
  'backward_pass.cpp',
  'backward_plan.cpp',
  'call_entry.cpp',
  'chain_rule.cpp',
  'control_flow.cpp',
  'differentiate.cpp',
  'recording.cpp',
  'subgraph_writer.cpp',
  'tape.cpp',
  'variables.cpp',
  'weights.cpp',
)
