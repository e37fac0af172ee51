highway = dependency('libhwy', include_type: 'system')

# Highway compiles each kernel once per target. These are left out, which keeps SSE2, AVX2 and AVX-512 on x86 and
# NEON on Arm: the kernels hold their tiles in arrays of vectors, which needs vectors of a fixed size.
unused_targets = [
  'HWY_SSSE3',
  'HWY_SSE4',
  'HWY_AVX3_DL',
  'HWY_AVX3_ZEN4',
  'HWY_AVX3_SPR',
  'HWY_AVX10_2',
  'HWY_NEON_BF16',
  'HWY_ALL_SVE',
  'HWY_RVV',
]

cpu_sources = files('plugin.cpp')
# These include themselves again for each target, so no two can share a translation unit.
cpu_highway_sources = []
subdir('base')
subdir('gemm')
subdir('int8')
subdir('layouts')
subdir('onednn')
subdir('ops')
subdir('passes')
subdir('simd')

cpu_settings = {
  'cpp_args': '-DHWY_DISABLED_TARGETS=(@0@)'.format('|'.join(unused_targets)),
  'dependencies': [backend_api, highway, pcre2, dependency('dl')],
  'gnu_symbol_visibility': 'inlineshidden',
}
# With no optimisation at all, each vector operation would be a call.
cpu_optimization = {'optimization': get_option('optimization') == '0' ? '1' : '3'}

cpu_onednn = shared_module(
  'tenon_cpu-onednn',
  cpu_sources,
  link_whole: static_library(
    'highway_kernels',
    cpu_highway_sources,
    override_options: cpu_optimization + {'unity': 'off'},
    kwargs: cpu_settings,
  ),
  override_options: cpu_optimization,
  kwargs: plugin_settings + cpu_settings,
)
