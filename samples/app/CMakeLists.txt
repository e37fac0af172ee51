# cmake -B build -DCMAKE_PREFIX_PATH=INSTALL && cmake --build build
cmake_minimum_required(VERSION 3.20)
project(read_digit CXX)

find_package(tenon REQUIRED)
add_executable(read_digit read_digit.cpp)
target_link_libraries(read_digit PRIVATE tenon::tenon)
