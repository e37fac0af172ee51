// Reads each of the ways in which ONNX stores a tensor's elements.
#include "core/onnx/tensor_reader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "core/graph/limit_checks.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/kit/packed.hpp"

namespace tenon::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "payloads are used as they lie in the file");

/// A payload up to this size is copied, so that it is aligned and keeps no file open.
constexpr std::size_t largest_copied_payload = 4096;

Payload owned(std::string bytes) {
  auto source = std::make_shared<const FileBytes>(std::move(bytes));
  const std::string_view view = source->bytes();
  return {view, std::move(source)};
}

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// The low `width` bytes of each number.
template <typename T>
Payload narrowed(std::span<const T> numbers, std::size_t width) {
  std::string bytes(numbers.size() * width, '\0');
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    std::memcpy(&bytes[index * width], &numbers[index], width);
  }
  return owned(std::move(bytes));
}

template <typename T>
Payload as_flags(std::span<const T> numbers) {
  std::string flags(numbers.size(), '\0');
  std::ranges::transform(numbers, flags.begin(), [](T number) { return static_cast<char>(number != 0); });
  return owned(std::move(flags));
}

ConstantPtr make_constant(DType dtype, std::vector<std::int64_t> shape, Payload payload) {
  if (dtype == DType::boolean && std::ranges::any_of(payload.bytes, [](unsigned char byte) { return byte > 1; })) {
    payload = as_flags(std::span(payload.bytes));
  }
  if (payload.bytes.size() <= largest_copied_payload) {
    return Constant::copy_of(dtype, std::move(shape), payload.bytes.empty() ? "" : payload.bytes.data());
  }
  const auto* first = reinterpret_cast<const std::byte*>(payload.bytes.data());
  return std::make_shared<const Constant>(dtype, std::move(shape), first, std::move(payload.source));
}

ConstantPtr read_strings(const onnx_TensorProto* tensor, std::vector<std::int64_t> shape, std::int64_t count) {
  std::vector<tenon_string> strings;
  for (const upb_StringView string : repeated(onnx_TensorProto_string_data, tensor)) {
    strings.push_back({string.data, string.size});
  }
  if (std::cmp_not_equal(strings.size(), count)) {
    invalid("string{} needs {} strings, and the file has {}", shape, count, strings.size());
  }
  return Constant::copy_of(DType::string, std::move(shape), strings.data());
}

/// Where each stored element of a sparse tensor lies in the dense one.
std::vector<std::int64_t> dense_positions(const Constant& indices, std::int64_t stored,
                                          const std::vector<std::int64_t>& shape) {
  const bool is_flat = indices.shape() == std::vector{stored};
  if (!is_integer(indices.dtype()) || bits_of(indices.dtype()) < 8 ||
      (!is_flat && indices.shape() != std::vector<std::int64_t>{stored, std::ssize(shape)})) {
    invalid("the indices of a sparse tensor must be int64[{0}] or int64[{0}, {1}], got {2}{3}", stored, shape.size(),
            indices.dtype(), indices.shape());
  }
  const std::vector<std::int64_t> sizes = is_flat ? std::vector{checked_count(shape)} : shape;
  const std::vector<std::int64_t> coordinates = indices.integers();
  auto coordinate = coordinates.begin();
  std::vector<std::int64_t> positions(static_cast<std::size_t>(stored));
  for (std::int64_t& position : positions) {
    for (const std::int64_t size : sizes) {
      if (*coordinate < 0 || *coordinate >= size) {
        invalid("index {} is outside the sparse tensor's shape {}", *coordinate, shape);
      }
      position = (position * size) + *coordinate++;
    }
  }
  return positions;
}

/// Unlike the other narrow types, the 6-bit floats have a number for each element.
Payload packed(std::span<const std::int32_t> numbers, DType dtype) {
  std::string bytes(byte_size(dtype, std::ssize(numbers)), '\0');
  for (std::int64_t index = 0; const std::int32_t number : numbers) {
    kit::store_packed(reinterpret_cast<std::byte*>(bytes.data()), index++, bits_of(dtype), number);
  }
  return owned(std::move(bytes));
}

}  // namespace

DType read_dtype(std::int64_t number) {
  if (const auto dtype = dtype_from_number(number)) {
    return *dtype;
  }
  if (number == 0) {
    invalid("it has no element type");
  }
  unsupported("its element type, number {}, is unknown", number);
}

ConstantPtr read_replacement(const onnx_TensorProto* tensor, const Tensor& given) {
  const DType dtype = read_dtype(onnx_TensorProto_data_type(tensor));
  const auto sizes = repeated(onnx_TensorProto_dims, tensor);
  if (given.dtype() != dtype || !std::ranges::equal(given.shape(), sizes)) {
    invalid("it is {}{}, but the tensor given for it is {}", dtype, sizes, given.type_name());
  }
  const Tensor host = given.to_host();
  if (dtype == DType::string) {
    return Constant::copy_of(dtype, host.shape(), host.data());
  }
  return make_constant(dtype, host.shape(), owned({static_cast<const char*>(host.data()), host.byte_size()}));
}

Payload TensorReader::typed_payload(const onnx_TensorProto* tensor, DType dtype) const {
  switch (dtype) {
    case DType::float32:
    case DType::complex64: return {bytes_of(repeated(onnx_TensorProto_float_data, tensor)), arena_};
    case DType::float64:
    case DType::complex128: return {bytes_of(repeated(onnx_TensorProto_double_data, tensor)), arena_};
    case DType::int32: return {bytes_of(repeated(onnx_TensorProto_int32_data, tensor)), arena_};
    case DType::int64: return {bytes_of(repeated(onnx_TensorProto_int64_data, tensor)), arena_};
    case DType::uint64: return {bytes_of(repeated(onnx_TensorProto_uint64_data, tensor)), arena_};
    case DType::uint32: return narrowed(repeated(onnx_TensorProto_uint64_data, tensor), sizeof(std::uint32_t));
    case DType::boolean: return as_flags(repeated(onnx_TensorProto_int32_data, tensor));
    case DType::float6_e2m3:
    case DType::float6_e3m2: return packed(repeated(onnx_TensorProto_int32_data, tensor), dtype);
    // Each number holds the bits of one element, or one byte of packed elements.
    default: return narrowed(repeated(onnx_TensorProto_int32_data, tensor), byte_size(dtype, 1));
  }
}

ConstantPtr TensorReader::read(const onnx_TensorProto* tensor) {
  if (onnx_TensorProto_has_segment(tensor)) {
    unsupported("a tensor that is stored in segments is not supported");
  }
  const DType dtype = read_dtype(onnx_TensorProto_data_type(tensor));
  const auto sizes = repeated(onnx_TensorProto_dims, tensor);
  check_rank(sizes.size(), limits_);
  std::vector<std::int64_t> shape(sizes.begin(), sizes.end());
  const std::int64_t count = checked_count(shape);
  if (dtype == DType::string) {
    return read_strings(tensor, std::move(shape), count);
  }

  const std::size_t size = byte_size(dtype, count);
  Payload payload{text(onnx_TensorProto_raw_data(tensor)), file_};
  if (onnx_TensorProto_data_location(tensor) == onnx_TensorProto_EXTERNAL) {
    payload = external_.read(tensor, size);
  } else if (payload.bytes.empty()) {
    payload = typed_payload(tensor, dtype);
  }
  if (payload.bytes.size() != size) {
    invalid("{}{} needs {} bytes of data, and the file has {}", dtype, shape, size, payload.bytes.size());
  }
  return make_constant(dtype, std::move(shape), std::move(payload));
}

ConstantPtr TensorReader::read(const onnx_SparseTensorProto* tensor) {
  if (!onnx_SparseTensorProto_has_values(tensor)) {
    invalid("a sparse tensor needs values");
  }
  const ConstantPtr values = read(onnx_SparseTensorProto_values(tensor));
  const DType dtype = values->dtype();
  if (bits_of(dtype) < 8) {
    unsupported("a sparse tensor of {} is not supported", dtype);
  }
  const auto sizes = repeated(onnx_SparseTensorProto_dims, tensor);
  check_rank(sizes.size(), limits_);
  std::vector<std::int64_t> shape(sizes.begin(), sizes.end());
  const std::size_t size = byte_size(dtype, checked_count(shape));
  if (size > limits_.densified_bytes - densified_bytes_) {
    refuse_past_limit(
        fmt::format("with {}{}, the sparse tensors take too many bytes once they are dense", dtype, shape),
        "densified_bytes", limits_.densified_bytes);
  }
  densified_bytes_ += size;

  std::vector<std::int64_t> positions;
  if (values->count() > 0) {
    if (!onnx_SparseTensorProto_has_indices(tensor)) {
      invalid("a sparse tensor needs indices");
    }
    positions = dense_positions(*read(onnx_SparseTensorProto_indices(tensor)), values->count(), shape);
  }
  const std::size_t width = byte_size(dtype, 1);
  std::string dense(size, '\0');
  for (std::size_t index = 0; index < positions.size(); ++index) {
    std::memcpy(&dense[static_cast<std::size_t>(positions[index]) * width], values->unaligned_data() + (index * width),
                width);
  }
  if (dtype == DType::string) {
    return Constant::copy_of(dtype, std::move(shape), dense.data());
  }
  return make_constant(dtype, std::move(shape), owned(std::move(dense)));
}

}  // namespace tenon::onnx
