shared_module(
  'tenon_ort-contrib',
  files(
    'activations.cpp',
    'attention.cpp',
    'matmul_nbits.cpp',
    'normalizations.cpp',
    'plugin.cpp',
    'products.cpp',
    'quantized.cpp',
  ),
  dependencies: backend_api,
  kwargs: plugin_settings,
)
