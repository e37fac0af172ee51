// Converts between values and TensorProto, SequenceProto, MapProto and OptionalProto.
#include "core/onnx/value_files.hpp"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "core/onnx/message.hpp"
#include "core/onnx/tensor_reader.hpp"
#include "core/os/file_bytes.hpp"
#include "shape_inference/fail.hpp"
#include "shape_inference/value_type.hpp"
#include "tenon/map.hpp"

namespace tenon::onnx {
namespace {

Tensor to_tensor(const Constant& constant) {
  if (constant.dtype() == DType::string) {
    std::vector<std::string> strings;
    const auto* first = static_cast<const tenon_string*>(constant.data());
    for (const tenon_string& string : std::span(first, static_cast<std::size_t>(constant.count()))) {
      strings.emplace_back(std::string_view(string.data, string.length));
    }
    return Tensor::from_strings(constant.shape(), std::move(strings));
  }
  Tensor tensor(constant.dtype(), constant.shape());
  std::copy_n(constant.unaligned_data(), constant.byte_size(), static_cast<std::byte*>(tensor.data()));
  return tensor;
}

/// The one element of each tensor, as a list.
Tensor joined_values(const std::vector<Tensor>& singles, DType dtype) {
  const Tensor list(dtype, {std::ssize(singles)});
  auto* next = static_cast<std::byte*>(list.data());
  for (const Tensor& single : singles) {
    if (single.dtype() != dtype || single.count() != 1) {
      unsupported("each value of a map must be a single {}, got {}", dtype, single.type_name());
    }
    next = std::copy_n(static_cast<const std::byte*>(single.data()), single.byte_size(), next);
  }
  return list.clone();  // Strings get text of their own.
}

class ValueReader {
 public:
  ValueReader(const std::filesystem::path& path, DType map_dtype)
      : map_dtype_(map_dtype),
        file_(FileBytes::open(path)),
        arena_(std::make_shared<const Arena>()),
        tensors_(path, file_, arena_, data_files_) {}

  NamedValue read_tensor() {
    constexpr std::string_view wanted = "an ONNX TensorProto";
    const auto* tensor = parse_as<onnx_TensorProto>(file_->bytes(), onnx__TensorProto_msg_init, wanted, *arena_);
    if (!onnx_TensorProto_has_data_type(tensor) || onnx_TensorProto_has_segment(tensor)) {
      refuse_file(file_->bytes(), wanted);
    }
    return {std::string(text(onnx_TensorProto_name(tensor))), to_tensor(*tensors_.read(tensor))};
  }

  NamedValue read_map() {
    const auto* map = parse_strictly<onnx_MapProto>(onnx__MapProto_msg_init, "an ONNX MapProto");
    return {std::string(text(onnx_MapProto_name(map))), map_of(map)};
  }

  NamedValue read_sequence() {
    const auto* sequence = parse_strictly<onnx_SequenceProto>(onnx__SequenceProto_msg_init, "an ONNX SequenceProto");
    return {std::string(text(onnx_SequenceProto_name(sequence))), members_of(sequence)};
  }

  NamedValue read_optional() {
    const auto* optional = parse_strictly<onnx_OptionalProto>(onnx__OptionalProto_msg_init, "an ONNX OptionalProto");
    NamedValue result{std::string(text(onnx_OptionalProto_name(optional)))};
    if (const auto* tensor = onnx_OptionalProto_tensor_value(optional)) {
      result.value = to_tensor(*tensors_.read(tensor));
    } else if (const auto* sequence = onnx_OptionalProto_sequence_value(optional)) {
      result.value = members_of(sequence);
    } else if (const auto* map = onnx_OptionalProto_map_value(optional)) {
      result.value = map_of(map);
    } else if (onnx_OptionalProto_has_sparse_tensor_value(optional) ||
               onnx_OptionalProto_has_optional_value(optional)) {
      unsupported(
          "an optional must hold a tensor, a map or a sequence; sparse tensors and optionals are not supported");
    }
    return result;
  }

 private:
  /// A TensorProto parses as an empty sequence or optional, but for the fields that are left over.
  template <typename Message>
  const Message* parse_strictly(const upb_MiniTable& layout, std::string_view wanted) const {
    const upb_Message* message = parse(file_->bytes(), layout, wanted, *arena_);
    if (upb_Message_HasUnknown(message)) {
      refuse_file(file_->bytes(), wanted);
    }
    return reinterpret_cast<const Message*>(message);
  }

  Value members_of(const onnx_SequenceProto* sequence) {
    // ONNX's own writer calls an empty sequence one of tensors, whatever it is meant for.
    const bool has_tensors = !repeated(onnx_SequenceProto_tensor_values, sequence).empty();
    const std::int32_t kind = onnx_SequenceProto_elem_type(sequence);
    if (kind != onnx_SequenceProto_MAP &&
        (kind > onnx_SequenceProto_TENSOR || has_tensors || map_dtype_ == DType::none)) {
      return elements_of(sequence);
    }
    std::vector<Map> maps;
    for (const auto* map : repeated(onnx_SequenceProto_map_values, sequence)) {
      maps.push_back(map_of(map));
    }
    return MapSequence::from(maps);
  }

  Map map_of(const onnx_MapProto* map) {
    const onnx_SequenceProto* listed = onnx_MapProto_values(map);
    const std::vector<Tensor> singles = listed != nullptr ? elements_of(listed) : std::vector<Tensor>();
    Tensor values = joined_values(singles, singles.empty() ? map_dtype_ : singles.front().dtype());
    const DType key_dtype = read_dtype(onnx_MapProto_key_type(map));
    require_map_types(key_dtype, values.dtype());
    if (key_dtype == DType::int64) {
      const auto keys = repeated(onnx_MapProto_keys, map);
      return Map::from(Tensor::from<std::int64_t>({std::ssize(keys)}, {keys.begin(), keys.end()}), std::move(values));
    }
    std::vector<std::string> keys;
    for (const upb_StringView key : repeated(onnx_MapProto_string_keys, map)) {
      keys.emplace_back(text(key));
    }
    return Map::from(Tensor::from_strings({std::ssize(keys)}, keys), std::move(values));
  }

  std::vector<Tensor> elements_of(const onnx_SequenceProto* sequence) {
    if (onnx_SequenceProto_elem_type(sequence) > onnx_SequenceProto_TENSOR) {
      unsupported(
          "a sequence must hold tensors or maps, and a map tensors; nested sequences and sparse tensors are not "
          "supported");
    }
    std::vector<Tensor> elements;
    for (const auto* tensor : repeated(onnx_SequenceProto_tensor_values, sequence)) {
      elements.push_back(to_tensor(*tensors_.read(tensor)));
    }
    return elements;
  }

  DType map_dtype_;
  std::shared_ptr<const FileBytes> file_;
  std::shared_ptr<const Arena> arena_;
  ModelFiles data_files_{FileAccess::read};
  TensorReader tensors_;
};

upb_StringView view_of(std::string_view bytes) { return upb_StringView_FromDataAndSize(bytes.data(), bytes.size()); }

class ValueWriter {
 public:
  std::string write_tensor(std::string_view name, const Value& value) {
    onnx_TensorProto* tensor = allocated(onnx_TensorProto_new(arena_.get()));
    onnx_TensorProto_set_name(tensor, view_of(name));
    fill(tensor, value.tensor());
    return serialize(tensor, onnx__TensorProto_msg_init);
  }

  std::string write_sequence(std::string_view name, const Value& value) {
    onnx_SequenceProto* sequence = allocated(onnx_SequenceProto_new(arena_.get()));
    onnx_SequenceProto_set_name(sequence, view_of(name));
    fill(sequence, value);
    return serialize(sequence, onnx__SequenceProto_msg_init);
  }

  std::string write_map(std::string_view name, const Value& value) {
    onnx_MapProto* map = allocated(onnx_MapProto_new(arena_.get()));
    onnx_MapProto_set_name(map, view_of(name));
    fill(map, value.map());
    return serialize(map, onnx__MapProto_msg_init);
  }

  std::string write_optional(std::string_view name, const Value& value) {
    onnx_OptionalProto* optional = allocated(onnx_OptionalProto_new(arena_.get()));
    onnx_OptionalProto_set_name(optional, view_of(name));
    if (value.is_tensor()) {
      onnx_OptionalProto_set_elem_type(optional, onnx_OptionalProto_TENSOR);
      fill(allocated(onnx_OptionalProto_mutable_tensor_value(optional, arena_.get())), value.tensor());
    } else if (value.is_map()) {
      onnx_OptionalProto_set_elem_type(optional, onnx_OptionalProto_MAP);
      fill(allocated(onnx_OptionalProto_mutable_map_value(optional, arena_.get())), value.map());
    } else if (!value.is_nothing()) {
      onnx_OptionalProto_set_elem_type(optional, onnx_OptionalProto_SEQUENCE);
      fill(allocated(onnx_OptionalProto_mutable_sequence_value(optional, arena_.get())), value);
    }
    return serialize(optional, onnx__OptionalProto_msg_init);
  }

 private:
  void fill(onnx_TensorProto* message, const Tensor& source) {
    const Tensor& tensor = borrowed_.emplace_back(source.to_host());
    onnx_TensorProto_set_data_type(message, static_cast<std::int32_t>(tensor.dtype()));
    for (const std::int64_t size : tensor.shape()) {
      check(onnx_TensorProto_add_dims(message, size, arena_.get()));
    }
    if (tensor.dtype() != DType::string) {
      onnx_TensorProto_set_raw_data(message, view_of({static_cast<const char*>(tensor.data()), tensor.byte_size()}));
      return;
    }
    for (std::int64_t index = 0; index < tensor.count(); ++index) {
      check(onnx_TensorProto_add_string_data(message, view_of(tensor.string(index)), arena_.get()));
    }
  }

  void fill(onnx_SequenceProto* message, const Value& members) {
    if (members.is_map_sequence()) {
      onnx_SequenceProto_set_elem_type(message, onnx_SequenceProto_MAP);
      const MapSequence maps = members.map_sequence();
      for (std::size_t index = 0; index < maps.size(); ++index) {
        fill(allocated(onnx_SequenceProto_add_map_values(message, arena_.get())), maps.at(index));
      }
      return;
    }
    onnx_SequenceProto_set_elem_type(message, onnx_SequenceProto_TENSOR);
    for (const Tensor& element : members.sequence()) {
      fill(allocated(onnx_SequenceProto_add_tensor_values(message, arena_.get())), element);
    }
  }

  void fill(onnx_MapProto* message, const Map& map) {
    const Tensor& keys = map.keys();
    const DType dtype = map.values().dtype();
    onnx_MapProto_set_key_type(message, static_cast<std::int32_t>(keys.dtype()));
    std::vector<Tensor> singles;
    for (std::int64_t entry = 0; entry < keys.count(); ++entry) {
      check(keys.dtype() == DType::string
                ? onnx_MapProto_add_string_keys(message, view_of(keys.string(entry)), arena_.get())
                : onnx_MapProto_add_keys(message, keys.values<const std::int64_t>()[entry], arena_.get()));
      singles.push_back(
          Tensor::borrow(dtype, {}, static_cast<std::byte*>(map.values().data()) + byte_size(dtype, entry)));
    }
    fill(allocated(onnx_MapProto_mutable_values(message, arena_.get())), std::move(singles));
  }

  static void check(bool was_added) {
    if (!was_added) {
      throw std::bad_alloc();
    }
  }

  Arena arena_;
  /// The messages point into these.
  std::vector<Tensor> borrowed_;
};

}  // namespace
}  // namespace tenon::onnx

namespace tenon {

NamedValue read_pb(const std::filesystem::path& file, ValueMessage message, DType map_dtype) {
  try {
    onnx::ValueReader reader(file, map_dtype);
    switch (message) {
      case ValueMessage::sequence: return reader.read_sequence();
      case ValueMessage::map: return reader.read_map();
      case ValueMessage::optional: return reader.read_optional();
      default: return reader.read_tensor();
    }
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

std::string encode_pb(std::string_view name, const Value& value, ValueMessage message) {
  onnx::ValueWriter writer;
  switch (message) {
    case ValueMessage::sequence: return writer.write_sequence(name, value);
    case ValueMessage::map: return writer.write_map(name, value);
    case ValueMessage::optional: return writer.write_optional(name, value);
    default: return writer.write_tensor(name, value);
  }
}

}  // namespace tenon
