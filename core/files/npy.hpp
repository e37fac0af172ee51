// What the project's own programs need of .npy files, beyond tenon/tensor_files.hpp.
#pragma once

#include <filesystem>
#include <string_view>

#include "tenon/tensor.hpp"

namespace tenon {

/// Whether NumPy has this element type.
bool npy_holds(DType dtype);

/// As read_npy, from the bytes of a file.
Tensor parse_npy(std::string_view bytes);

/// As write_npy, but its errors do not name the file.
void write_npy_unlocated(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace tenon
