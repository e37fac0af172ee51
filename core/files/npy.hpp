// What the `tenon` program needs of .npy files, beyond tenon/tensor_files.hpp.
#pragma once

#include <filesystem>

#include "tenon/tensor.hpp"

namespace tenon {

/// Whether NumPy has this element type.
bool npy_holds(DType dtype);

/// As write_npy, but its errors do not name the file.
void write_npy_unlocated(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace tenon
