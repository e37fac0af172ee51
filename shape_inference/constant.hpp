// An immutable tensor whose elements are known at load.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "tenon/dtype.hpp"

namespace tenon {

/// The elements in a tensor of this shape. Throws if a size is negative or the count is too large.
std::int64_t checked_count(std::span<const std::int64_t> shape);

/// Keeps the bytes of constants alive: a mapped file, say.
class ConstantSource {
 public:
  virtual ~ConstantSource() = default;
  /// Hints that these bytes will not be read soon. They stay readable.
  virtual void evict(const std::byte* /*first*/, std::size_t /*bytes*/) const {}
};

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

class Constant {
 public:
  /// Refers to densely packed elements at any address, with no copy.
  Constant(DType dtype, std::vector<std::int64_t> shape, const std::byte* bytes,
           std::shared_ptr<const ConstantSource> source);

  /// Copies densely packed elements. For strings these are tenon_string, and their text is copied too.
  static ConstantPtr copy_of(DType dtype, std::vector<std::int64_t> shape, const void* elements);
  /// Converts numbers to any integer, bool or floating type of at least 8 bits, but not the 8-bit floats.
  static ConstantPtr from_integers(DType dtype, std::vector<std::int64_t> shape, std::span<const std::int64_t> values);
  static ConstantPtr from_doubles(DType dtype, std::vector<std::int64_t> shape, std::span<const double> values);

  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t count() const { return count_; }
  std::size_t byte_size() const { return tenon::byte_size(dtype_, count_); }

  /// The elements where they lie, which need not be aligned. Never null.
  const std::byte* unaligned_data() const { return bytes_; }
  /// The elements, aligned to their type. The first call copies them if it must. Thread-safe.
  const void* data() const;
  void evict(std::size_t offset, std::size_t bytes) const;

  /// The elements of a tensor of the types that `from_integers` takes, converted.
  std::vector<std::int64_t> integers() const;
  std::vector<double> doubles() const;

  /// The same elements under another shape of the same count, with no copy.
  ConstantPtr reshaped(std::vector<std::int64_t> shape) const;
  /// Whether the type, the shape and every bit are the same.
  bool same_as(const Constant& other) const;

 private:
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::int64_t count_;
  const std::byte* bytes_;
  std::shared_ptr<const ConstantSource> source_;
  mutable std::once_flag aligned_once_;
  mutable std::unique_ptr<std::byte[]> aligned_copy_;
};

}  // namespace tenon
