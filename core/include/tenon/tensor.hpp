// Tensors, and the values that a model takes and gives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tenon/detail/library.hpp"
#include "tenon/dtype.hpp"
#include "tenon/error.hpp"

namespace tenon {

/// A dense row-major array. Copies of a Tensor share its memory.
class TENON_API Tensor {
 public:
  /// No tensor at all: its dtype is `none`.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor& operator=(const Tensor&) = default;
  /// These leave no tensor at all behind.
  Tensor(Tensor&& other) noexcept { *this = std::move(other); }
  Tensor& operator=(Tensor&& other) noexcept {
    dtype_ = std::exchange(other.dtype_, DType::none);
    shape_ = std::move(other.shape_);
    storage_ = std::move(other.storage_);
    return *this;
  }
  ~Tensor() = default;

  /// Owns new memory, filled with zeros.
  Tensor(DType dtype, std::vector<std::int64_t> shape);

  /// Uses the caller's memory, aligned to the element, which must outlive the tensor or be kept by `owner`.
  static Tensor borrow(DType dtype, std::vector<std::int64_t> shape, void* data, std::shared_ptr<void> owner = nullptr);
  /// Copies the values.
  template <typename T>
  static Tensor from(std::vector<std::int64_t> shape, const std::vector<T>& values) {
    Tensor tensor(dtype_of<T>, std::move(shape));
    tensor.require_count(values.size());
    T* element = static_cast<T*>(tensor.data());
    for (const T value : values) {
      *element++ = value;
    }
    return tensor;
  }
  static Tensor from_strings(std::vector<std::int64_t> shape, std::vector<std::string> values);

  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t count() const;
  std::size_t byte_size() const { return tenon::byte_size(dtype_, count()); }

  /// The elements; those of a string tensor are tenon_string. Throws if the tensor is on a device.
  void* data() const;
  /// The same, as T. Throws if that is not the element type.
  template <typename T>
  std::span<T> values() const {
    require_dtype(dtype_of<std::remove_const_t<T>>);
    return {static_cast<T*>(data()), static_cast<std::size_t>(count())};
  }
  std::string_view string(std::int64_t index) const;

  /// "cpu", or a backend and the number of its device, as in "foo:0".
  std::string device() const;
  bool is_on_host() const;
  /// The tensor itself if it is in host memory, else a copy there.
  Tensor to_host() const;
  /// A copy in host memory of its own.
  Tensor clone() const;

  /// As in "float32[1, 3]".
  std::string type_name() const;

 private:
  friend detail::TensorAccess;

  void require_dtype(DType wanted) const;
  void require_count(std::size_t given) const;

  DType dtype_ = DType::none;
  std::vector<std::int64_t> shape_;
  std::shared_ptr<detail::Storage> storage_;
};

class Map;
class MapSequence;

/// A tensor, a sequence of tensors, a map, a sequence of maps, or nothing: an optional with no value, or an input that
/// is not fed.
class TENON_API Value {
 public:
  Value() = default;
  Value(Tensor tensor) : tensor_(std::move(tensor)) {}
  Value(std::vector<Tensor> sequence) : parts_(std::make_shared<std::vector<Tensor>>(std::move(sequence))) {}
  Value(const Map& map);
  Value(const MapSequence& maps);

  bool is_tensor() const { return tensor_.dtype() != DType::none; }
  /// Of tensors.
  bool is_sequence() const { return parts_ != nullptr && container_ == Container::sequence; }
  bool is_map() const { return parts_ != nullptr && container_ == Container::map; }
  bool is_map_sequence() const { return parts_ != nullptr && container_ == Container::map_sequence; }
  bool is_nothing() const { return !is_tensor() && parts_ == nullptr; }

  /// These throw if the value is something else.
  const Tensor& tensor() const;
  const std::vector<Tensor>& sequence() const;
  Map map() const;
  MapSequence map_sequence() const;

 private:
  friend detail::TensorAccess;
  enum class Container : std::uint8_t { sequence, map, map_sequence };

  Tensor tensor_;
  /// The tensors of a sequence, or the keys and values of maps.
  std::shared_ptr<std::vector<Tensor>> parts_;
  Container container_ = Container::sequence;
};

}  // namespace tenon
