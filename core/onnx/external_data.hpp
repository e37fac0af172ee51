// Finds the payloads that a model keeps in files beside it, or in its caller's buffers.
#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "core/onnx/message.hpp"
#include "core/onnx/model_files.hpp"
#include "tenon/load_options.hpp"

namespace tenon::onnx {

struct Payload {
  std::string_view bytes;
  std::shared_ptr<const ConstantSource> source;
};

/// A data file must really lie under the folder that the caller names, or else under the model's folder or the one
/// that the model is a link into, as in a model cache. Otherwise a model could read any file of its user's.
class ExternalData {
 public:
  /// An empty path is a model in memory. The options may be null.
  ExternalData(std::filesystem::path model, ModelFiles& files, const LoadOptions* options);

  /// The `size` bytes that the tensor refers to. Each file is opened once.
  Payload read(const onnx_TensorProto* tensor, std::size_t size);

 private:
  std::filesystem::path locate(const std::filesystem::path& location) const;
  Payload contents_of(const std::filesystem::path& location);
  const Payload& open(std::string_view location);

  std::filesystem::path model_;
  ModelFiles& model_files_;
  std::filesystem::path folder_;
  std::map<std::filesystem::path, std::string_view> buffers_;
  std::shared_ptr<const void> buffer_owner_;
  std::map<std::filesystem::path, Payload> files_;
};

}  // namespace tenon::onnx
