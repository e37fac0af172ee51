// Turns ONNX's tensors into constants.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/onnx/external_data.hpp"
#include "core/onnx/message.hpp"
#include "core/os/file_bytes.hpp"
#include "shape_inference/constant.hpp"
#include "tenon/config.hpp"

namespace tenon::onnx {

/// The element type with this ONNX number. Throws if there is none.
DType read_dtype(std::int64_t number);

/// A copy of the caller's tensor, which must have the type and the shape of the file's.
ConstantPtr read_replacement(const onnx_TensorProto* tensor, const Tensor& given);

/// Reads the tensors of one file. Large payloads stay where they are, and small ones are copied.
/// Errors do not name the tensor.
class TensorReader {
 public:
  /// `path` is empty for a file in memory.
  TensorReader(std::filesystem::path path, std::shared_ptr<const FileBytes> file, std::shared_ptr<const Arena> arena,
               ModelFiles& files, const Limits& limits = {}, const LoadOptions* options = nullptr)
      : external_(std::move(path), files, options), file_(std::move(file)), arena_(std::move(arena)), limits_(limits) {}

  ConstantPtr read(const onnx_TensorProto* tensor);
  /// Makes it dense.
  ConstantPtr read(const onnx_SparseTensorProto* tensor);

 private:
  Payload typed_payload(const onnx_TensorProto* tensor, DType dtype) const;

  ExternalData external_;
  std::shared_ptr<const FileBytes> file_;
  std::shared_ptr<const Arena> arena_;
  Limits limits_;
  std::size_t densified_bytes_ = 0;
};

}  // namespace tenon::onnx
