# The look-ups need vectors of a fixed size, and gain nothing from the finer steps of x86.
bcq_unused_targets = '(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE|HWY_RVV)'

bcq = shared_module(
  'tenon_bcq',
  files('definitions.cpp', 'fully_connected.cpp', 'gather.cpp', 'plugin.cpp', 'signed_sums.cpp'),
  cpp_args: '-DHWY_DISABLED_TARGETS=' + bcq_unused_targets,
  dependencies: [backend_api, dependency('libhwy', include_type: 'system')],
  # signed_sums.cpp includes itself again for each target.
  override_options: {'unity': 'off'},
  kwargs: plugin_settings,
)
