// Where a model's weights come from, if not from its own file or from those beside it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "tenon/tensor.hpp"

namespace tenon {

/// A model in memory can read no external data but what these name.
struct LoadOptions {
  /// Where external data lies, in place of the model's own folder. No path or link may lead out of it.
  std::filesystem::path external_folder;
  /// The contents of files of external data, by the `location` that the model gives. They come before any folder.
  std::map<std::string, std::string_view, std::less<>> external_buffers;
  /// Without one, the buffers are copied. With one, the Program keeps it and reads them where they lie, so they must
  /// never change.
  std::shared_ptr<const void> buffer_owner;
  /// Copies of these replace the main graph's initializers of the same name, type and shape.
  std::map<std::string, Tensor, std::less<>> initializers;
};

}  // namespace tenon
