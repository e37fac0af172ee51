# The objects of the two CUDA plugins, on a simulated device. Its functions hide NVIDIA's of the same names.
simulation_settings = {
  'gnu_symbol_visibility': plugin_settings['gnu_symbol_visibility'],
  'link_args': plugin_settings['link_args'],
  'build_by_default': false,
  'override_options': ['optimization=1'],
  # A device traps on a misaligned address.
  'cpp_args': ['-fsanitize=alignment', '-fsanitize-undefined-trap-on-error'],
}
cuda_includes = cuda_internals.partial_dependency(includes: true)

cuda_simulations = [
  shared_module(
    'tenon_cuda-on-host',
    files('cublas.cpp', 'cudnn.cpp', 'cudnn_graph.cpp', 'launch.cpp', 'plugin.cpp', 'runtime.cpp'),
    objects: cuda_parts.extract_all_objects(recursive: false),
    dependencies: [cuda_includes, cuda_libraries['cublasLt'], threads],
    kwargs: simulation_settings,
  ),
  shared_module(
    'tenon_bcq-cuda-on-host',
    'bcq_launch.cpp',
    objects: bcq_cuda.extract_objects('kernels.cpp', 'plugin.cpp'),
    include_directories: '../../../..',
    dependencies: cuda_includes,
    kwargs: simulation_settings,
  ),
]
