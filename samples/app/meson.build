# PKG_CONFIG_PATH=INSTALL/lib/pkgconfig meson setup build && ninja -C build
project('read_digit', 'cpp', default_options: ['cpp_std=c++20'])

executable('read_digit', 'read_digit.cpp', dependencies: dependency('tenon'))
