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

simulated_machine = static_library(
  'simulated_machine',
  files('cublas.cpp', 'cudnn.cpp', 'cudnn_attention.cpp', 'cudnn_graph.cpp', 'plugin.cpp', 'runtime.cpp'),
  dependencies: cuda_includes,
  gnu_symbol_visibility: simulation_settings['gnu_symbol_visibility'],
  build_by_default: false,
  override_options: simulation_settings['override_options'],
  cpp_args: simulation_settings['cpp_args'],
  pic: true,
)
simulated_backend = simulation_settings + {
  'sources': files('launch.cpp'),
  'objects': [simulated_machine.extract_all_objects(recursive: false), cuda_parts.extract_all_objects(recursive: false)],
  'dependencies': [cuda_includes, cuda_libraries['cublasLt'], threads],
}

# The same backend with its jobs instrumented, and some of its teams on threads.
thread_sanitizer = run_command(
  meson.get_compiler('cpp').cmd_array(),
  '-print-file-name=libtsan.so',
  check: true,
).stdout().strip()
finds_races = import('fs').is_absolute(thread_sanitizer)
if finds_races
  cuda_on_threads = shared_module(
    'tenon_cuda-on-threads',
    kwargs: simulated_backend + {
      'cpp_args': ['-fsanitize=thread', '-g1', '-DTENON_FINDS_RACES'],
      'link_args': [simulation_settings['link_args'], '-fsanitize=thread'],
    },
  )
endif

cuda_simulations = [
  shared_module('tenon_cuda-on-host', kwargs: simulated_backend),
  shared_module(
    'tenon_bcq-cuda-on-host',
    'bcq_launch.cpp',
    objects: bcq_cuda.extract_objects('kernels.cpp', 'plugin.cpp'),
    include_directories: '../../../..',
    dependencies: cuda_includes,
    kwargs: simulation_settings,
  ),
]
