// Reads and writes the elements of .npy files.
#include "core/files/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "core/files/npy_header.hpp"
#include "core/files/unicode.hpp"
#include "core/os/file_bytes.hpp"
#include "core/os/file_writer.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/tensor_files.hpp"

namespace tenon {
namespace {

struct TypeCode {
  DType dtype;
  std::string_view code;
};

constexpr std::array type_codes{
    TypeCode{DType::boolean, "b1"},   TypeCode{DType::int8, "i1"},        TypeCode{DType::int16, "i2"},
    TypeCode{DType::int32, "i4"},     TypeCode{DType::int64, "i8"},       TypeCode{DType::uint8, "u1"},
    TypeCode{DType::uint16, "u2"},    TypeCode{DType::uint32, "u4"},      TypeCode{DType::uint64, "u8"},
    TypeCode{DType::float16, "f2"},   TypeCode{DType::float32, "f4"},     TypeCode{DType::float64, "f8"},
    TypeCode{DType::complex64, "c8"}, TypeCode{DType::complex128, "c16"},
};

/// How the file stores one element.
struct ItemFormat {
  DType dtype = DType::none;
  std::size_t size = 0;
  /// The bytes of each number or character in it.
  std::size_t word_size = 0;
  bool is_big_endian = false;
};

ItemFormat parse_descr(std::string_view descr) {
  const bool is_big_endian = descr.starts_with('>');
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const auto* row = std::ranges::find(type_codes, code, &TypeCode::code); row != type_codes.end()) {
    const std::size_t size = byte_size(row->dtype, 1);
    return {row->dtype, size, code.starts_with('c') ? size / 2 : size, is_big_endian};
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    std::uint32_t length = 0;
    if (std::from_chars(code.begin() + 1, code.end(), length).ptr == code.end() && length > 0) {
      const std::size_t word_size = code.starts_with('U') ? sizeof(char32_t) : 1;
      return {DType::string, length * word_size, word_size, is_big_endian};
    }
  }
  if (code.starts_with('O')) {
    unsupported("the array holds pickled Python objects; convert it first, as with array.astype(str)");
  }
  unsupported("the element type \"{}\" is not supported; pass the types that NumPy lacks, such as bfloat16, as .pb",
              descr);
}

/// Copies the items from column-major to row-major order.
void copy_transposed(std::string_view source, const std::vector<std::int64_t>& shape, std::size_t item_size,
                     std::span<char> target) {
  struct Axis {
    std::size_t size;
    std::size_t stride;
    std::size_t position = 0;
  };
  std::vector<Axis> axes;
  std::size_t stride = item_size;
  for (const std::int64_t size : shape) {
    if (size != 1) {
      axes.push_back({static_cast<std::size_t>(size), stride});
      stride *= axes.back().size;
    }
  }
  std::size_t from = 0;
  for (std::size_t to = 0; to < target.size(); to += item_size) {
    std::memcpy(&target[to], &source[from], item_size);
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
      from += axis->stride;
      if (++axis->position < axis->size) {
        break;
      }
      from -= axis->size * axis->stride;
      axis->position = 0;
    }
  }
}

/// Copies the items into row-major order and this machine's byte order.
void copy_items(std::string_view items, const NpyHeader& header, const ItemFormat& format, std::span<char> target) {
  if (header.is_fortran_order) {
    copy_transposed(items, header.shape, format.size, target);
  } else {
    std::ranges::copy(items, target.begin());
  }
  for (std::size_t first = 0; format.is_big_endian && first < target.size(); first += format.word_size) {
    std::ranges::reverse(target.subspan(first, format.word_size));
  }
  if (format.dtype == DType::boolean) {
    std::ranges::transform(target, target.begin(), [](char flag) { return static_cast<char>(flag != 0); });
  }
}

std::string decode_string(std::span<const char> item, const ItemFormat& format) {
  std::string text(item.begin(), item.end());
  if (format.word_size == sizeof(char32_t)) {
    std::u32string characters(item.size() / sizeof(char32_t), U'\0');
    std::memcpy(characters.data(), item.data(), item.size());
    const std::optional<std::string> encoded = to_utf8(characters);
    if (!encoded) {
      invalid("a string holds a number that is not a Unicode character");
    }
    text = *encoded;
  }
  text.erase(text.find_last_not_of('\0') + 1);
  return text;
}

void write_strings(const std::filesystem::path& file, const Tensor& tensor) {
  std::vector<std::u32string> strings;
  std::size_t longest = 1;
  for (std::int64_t index = 0; index < tensor.count(); ++index) {
    const std::optional<std::u32string> characters = from_utf8(tensor.string(index));
    // NumPy would drop the zeros at a string's end.
    if (!characters || characters->ends_with(U'\0')) {
      unsupported("string {} is not UTF-8 text, which is all that a .npy file holds; write it as .pb", index);
    }
    longest = std::max(longest, strings.emplace_back(*characters).size());
  }
  std::u32string items;
  for (const std::u32string& string : strings) {
    items.append(string).append(longest - string.size(), U'\0');
  }
  const NpyHeader header{.descr = fmt::format("<U{}", longest), .shape = tensor.shape()};
  write_file(file, {header.encode(), {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(char32_t)}});
}

}  // namespace

bool npy_holds(DType dtype) {
  return dtype == DType::string || std::ranges::find(type_codes, dtype, &TypeCode::dtype) != type_codes.end();
}

void write_npy_unlocated(const std::filesystem::path& file, const Tensor& tensor) {
  if (!npy_holds(tensor.dtype())) {
    unsupported("NumPy has no {}, so a .npy file cannot hold it", tensor.dtype());
  }
  const Tensor host = tensor.to_host();
  if (host.dtype() == DType::string) {
    write_strings(file, host);
    return;
  }
  const std::string_view code = std::ranges::find(type_codes, host.dtype(), &TypeCode::dtype)->code;
  const NpyHeader header{.descr = fmt::format("{}{}", bits_of(host.dtype()) == 8 ? '|' : '<', code),
                         .shape = host.shape()};
  write_file(file, {header.encode(), {static_cast<const char*>(host.data()), host.byte_size()}});
}

void write_npy(const std::filesystem::path& file, const Tensor& tensor) {
  try {
    write_npy_unlocated(file, tensor);
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

Tensor parse_npy(std::string_view bytes) {
  const NpyHeader header = NpyHeader::take_from(bytes);
  const ItemFormat format = parse_descr(header.descr);
  const auto count = static_cast<std::size_t>(checked_count(header.shape));
  if (count > bytes.size() / format.size) {
    invalid("the file is truncated: {}{} has {} elements, and the file holds {}", format.dtype, header.shape, count,
            bytes.size() / format.size);
  }
  if (count * format.size < bytes.size()) {
    invalid("the file has {} bytes after its {}{}; it must hold one array", bytes.size() - (count * format.size),
            format.dtype, header.shape);
  }
  if (format.dtype != DType::string) {
    Tensor tensor(format.dtype, header.shape);
    copy_items(bytes, header, format, {static_cast<char*>(tensor.data()), bytes.size()});
    return tensor;
  }
  std::vector<char> items(bytes.size());
  copy_items(bytes, header, format, items);
  std::vector<std::string> strings(count);
  for (std::size_t index = 0; index < count; ++index) {
    strings[index] = decode_string(std::span(items).subspan(index * format.size, format.size), format);
  }
  return Tensor::from_strings(header.shape, std::move(strings));
}

Tensor read_npy(const std::filesystem::path& file) {
  try {
    return parse_npy(FileBytes::open(file)->bytes());
  } catch (const Error& fault) {
    throw located(file.string(), fault);
  }
}

}  // namespace tenon
