// Finds the payloads that a model keeps in files beside it.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "core/onnx/message.hpp"
#include "core/onnx/model_files.hpp"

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
  ExternalData(std::filesystem::path model, ModelFiles& files) : model_(std::move(model)), model_files_(files) {}

  /// The `size` bytes that the tensor refers to. Each file is opened once.
  Payload read(const onnx_TensorProto* tensor, std::size_t size);

 private:
  std::filesystem::path locate(const std::filesystem::path& location) const;
  const std::shared_ptr<const FileBytes>& open(std::string_view location);

  std::filesystem::path model_;
  ModelFiles& model_files_;
  std::map<std::string, std::shared_ptr<const FileBytes>, std::less<>> files_;
};

}  // namespace tenon::onnx
