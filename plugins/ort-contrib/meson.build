ort_contrib = shared_module(
  'tenon_ort-contrib',
  files(
    'activations.cpp',
    'attention.cpp',
    'group_query_attention.cpp',
    'matmul_conv.cpp',
    'matmul_nbits.cpp',
    'normalizations.cpp',
    'plugin.cpp',
    'quantized.cpp',
  ),
  dependencies: backend_api,
  kwargs: plugin_settings,
)
