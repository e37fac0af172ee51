highway = dependency('libhwy', include_type: 'system')
onednn = dependency('dnnl', method: 'cmake', modules: 'DNNL::dnnl', include_type: 'system')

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

cpu_settings = {
  'cpp_args': '-DHWY_DISABLED_TARGETS=(@0@)'.format('|'.join(unused_targets)),
  'dependencies': [backend_api, highway, pcre2, dependency('dl')],
  'gnu_symbol_visibility': 'inlineshidden',
}
# With no optimisation at all, each vector operation would be a call.
cpu_optimization = {'optimization': get_option('optimization') == '0' ? '1' : '3'}

# Each folder is one translation unit. Its meson.build adds to cpu_sources, and to cpu_highway_sources those that
# include themselves again for each target, of which no two can share a unit.
cpu_folders = [
  'base',
  'gemm',
  'int8',
  'layouts',
  'onednn',
  'ops/attention',
  'ops/classical',
  'ops/convolution',
  'ops/elementwise',
  'ops/matmul',
  'ops/movement',
  'ops/quantized',
  'ops/recurrent',
  'ops/rowwise',
  'ops/signal',
  'ops/spatial',
  'passes',
  'simd',
]
cpu_highway_sources = []
cpu_parts = []
foreach folder : cpu_folders
  cpu_sources = []
  subdir(folder)
  cpu_parts += static_library(folder.underscorify(), cpu_sources, override_options: cpu_optimization, kwargs: cpu_settings)
endforeach
cpu_parts += static_library(
  'highway_kernels',
  cpu_highway_sources,
  override_options: cpu_optimization + {'unity': 'off'},
  kwargs: cpu_settings,
)

cpu_onednn = shared_module('tenon_cpu-onednn', 'plugin.cpp', link_whole: cpu_parts, kwargs: plugin_settings + cpu_settings)
