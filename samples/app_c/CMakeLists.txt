# cmake -B build -DCMAKE_PREFIX_PATH=INSTALL && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(read_digit C)

find_package(tenon-app REQUIRED)
add_executable(read_digit read_digit.c)
target_link_libraries(read_digit PRIVATE tenon::app)
