reference_sources = files('elements.cpp', 'matmul.cpp', 'plugin.cpp')
subdir('tensor')
subdir('math')
subdir('nn')
subdir('sparse')

reference = shared_module('tenon_reference', reference_sources, dependencies: [backend_api, pcre2], kwargs: plugin_settings)
