// Tensors in NumPy's .npy files.
#pragma once

#include <filesystem>

#include "tenon/detail/library.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

/// Reads any format version, byte order and axis order.
TENON_API Tensor read_npy(const std::filesystem::path& file);
TENON_API void write_npy(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace tenon
