// Finds the payloads that a model keeps in files beside it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "core/onnx/file_bytes.hpp"
#include "core/onnx/message.hpp"

namespace tenon::onnx {

struct Payload {
  std::string_view bytes;
  std::shared_ptr<const ConstantSource> source;
};

/// A data file must really lie under the model's folder, or under the folder that the model is a link
/// into, as in a model cache. Otherwise a model could read any file of its user's.
class ExternalData {
 public:
  /// An empty path is a model in memory.
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  /// The `size` bytes that the tensor refers to. Each file is mapped once.
  Payload read(const onnx_TensorProto* tensor, std::size_t size);

 private:
  std::filesystem::path locate(const std::filesystem::path& location) const;
  const std::shared_ptr<const FileBytes>& open(std::string_view location);

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const FileBytes>, std::less<>> files_;
};

}  // namespace tenon::onnx
