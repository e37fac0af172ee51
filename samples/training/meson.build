# PKG_CONFIG_PATH=INSTALL/lib/pkgconfig meson setup build && ninja -C build
project('train_digits', 'cpp', default_options: ['buildtype=release', 'cpp_std=c++20'])

executable('train_digits', 'train_digits.cpp', dependencies: dependency('tenon'))
