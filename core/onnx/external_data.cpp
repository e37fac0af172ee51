// Locates, checks and opens external data.
#include "core/onnx/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <system_error>

#include "core/onnx/file_kinds.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::onnx {
namespace {

namespace fs = std::filesystem;

struct Extent {
  std::string_view location;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;  ///< 0 if the file does not say.
};

std::uint64_t read_number(std::string_view key, std::string_view digits) {
  std::uint64_t number = 0;
  const auto [end, fault] = std::from_chars(digits.begin(), digits.end(), number);
  if (fault != std::errc() || end != digits.end()) {
    invalid("the {} of its external data must be a number of bytes, got \"{}\"", key, digits);
  }
  return number;
}

Extent read_extent(const onnx_TensorProto* tensor) {
  Extent extent;
  for (const auto* entry : repeated(onnx_TensorProto_external_data, tensor)) {
    const std::string_view key = text(onnx_StringStringEntryProto_key(entry));
    const std::string_view value = text(onnx_StringStringEntryProto_value(entry));
    if (key == "location") {
      extent.location = value;
    } else if (key == "offset") {
      extent.offset = read_number(key, value);
    } else if (key == "length") {
      extent.length = read_number(key, value);
    }
  }
  if (extent.location.empty() || extent.location.find('\0') != std::string_view::npos) {
    invalid("its data is external, but it names no file");
  }
  return extent;
}

fs::path resolved_path(const fs::path& path) {
  std::error_code fault;
  fs::path resolved = fs::canonical(path, fault);
  if (fault) {
    invalid("cannot open {}: {}", path.string(), fault.message());
  }
  return resolved;
}

bool lies_under(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

/// Exporters on Windows write their own separator.
fs::path portable_path(std::string_view location) {
  std::string portable(location);
  std::ranges::replace(portable, '\\', '/');
  return fs::path(portable).lexically_normal();
}

struct LentBuffer final : ConstantSource {
  explicit LentBuffer(std::shared_ptr<const void> kept) : owner(std::move(kept)) {}
  std::shared_ptr<const void> owner;
};

}  // namespace

ExternalData::ExternalData(fs::path model, ModelFiles& files, const LoadOptions* options)
    : model_(std::move(model)), model_files_(files) {
  if (options == nullptr) {
    return;
  }
  folder_ = options->external_folder;
  buffer_owner_ = options->buffer_owner;
  for (const auto& [location, bytes] : options->external_buffers) {
    if (!buffers_.emplace(portable_path(location), bytes).second) {
      invalid("two buffers of external data are named \"{}\"", portable_path(location).string());
    }
  }
}

fs::path ExternalData::locate(const fs::path& location) const {
  if (model_.empty() && folder_.empty() && !buffers_.empty()) {
    invalid("no buffer of that name was given");
  }
  if (model_.empty() && folder_.empty()) {
    unsupported("a model that is loaded from memory must be given the folder or the buffers that hold it");
  }
  const std::string_view bounds = folder_.empty() ? "the model's folder" : "the folder of external data";
  if (location.is_absolute() || *location.begin() == "..") {
    invalid("the path leaves {}", bounds);
  }
  const fs::path folder = resolved_path(folder_.empty() ? fs::absolute(model_).parent_path() : folder_);
  const fs::path linked_folder = folder_.empty() ? resolved_path(model_).parent_path() : folder;

  std::error_code ignored;
  const bool is_by_target = !fs::exists(folder / location, ignored) && fs::exists(linked_folder / location, ignored);
  fs::path file = resolved_path((is_by_target ? linked_folder : folder) / location);
  if (!lies_under(file, folder) && !lies_under(file, linked_folder)) {
    invalid("it is a link to {}, which is outside {}", file.string(), bounds);
  }
  if (!fs::is_regular_file(file, ignored)) {
    invalid("it is not a regular file");
  }
  return file;
}

Payload ExternalData::contents_of(const fs::path& location) {
  const auto buffer = buffers_.find(location);
  if (buffer != buffers_.end() && buffer_owner_) {
    return {buffer->second, std::make_shared<LentBuffer>(buffer_owner_)};
  }
  const auto file = buffer != buffers_.end() ? std::make_shared<const FileBytes>(std::string(buffer->second))
                                             : model_files_.open(locate(location));
  return {file->bytes(), file};
}

const Payload& ExternalData::open(std::string_view location) {
  const fs::path path = portable_path(location);
  if (const auto known = files_.find(path); known != files_.end()) {
    return known->second;
  }
  Payload contents = contents_of(path);
  if (const auto placeholder = recognise_placeholder(contents.bytes)) {
    invalid("the file is {}", *placeholder);
  }
  return files_.emplace(path, std::move(contents)).first->second;
}

Payload ExternalData::read(const onnx_TensorProto* tensor, std::size_t size) {
  const Extent extent = read_extent(tensor);
  try {
    const auto& [bytes, file] = open(extent.location);
    if (extent.length != 0 && extent.length != size) {
      invalid("the length is {} bytes, and the tensor needs {}", extent.length, size);
    }
    if (extent.offset > bytes.size() || size > bytes.size() - extent.offset) {
      invalid("the file is truncated: it has {} bytes, and the tensor needs {} from offset {}", bytes.size(), size,
              extent.offset);
    }
    return {bytes.substr(extent.offset, size), file};
  } catch (const Error& fault) {
    throw located(fmt::format("external data \"{}\"", extent.location), fault);
  }
}

}  // namespace tenon::onnx
