project('leaky', 'c', default_options: ['buildtype=release', 'c_std=c11'])

shared_module('tenon_leaky', 'leaky.c', dependencies: dependency('tenon-sdk'), gnu_symbol_visibility: 'hidden')
