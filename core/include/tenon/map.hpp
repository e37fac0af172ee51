// The maps of ai.onnx.ml: features by name, and a classifier's scores by label.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "tenon/detail/library.hpp"
#include "tenon/tensor.hpp"

namespace tenon {

/// From int64 or string keys to single values of float32, float64, int64 or string. Copies share its memory.
class TENON_API Map {
 public:
  /// Two host tensors of rank 1 and of one length, which are not copied. Throws if a key repeats.
  static Map from(Tensor keys, Tensor values);

  std::size_t size() const { return static_cast<std::size_t>(keys().count()); }
  const Tensor& keys() const { return parts_->front(); }
  const Tensor& values() const { return parts_->back(); }

 private:
  friend class MapSequence;
  friend class Value;
  explicit Map(std::shared_ptr<std::vector<Tensor>> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<std::vector<Tensor>> parts_;
};

/// A sequence of maps with the same types of keys and values. Copies share its memory.
class TENON_API MapSequence {
 public:
  static MapSequence from(const std::vector<Map>& maps);
  /// A map for each row of a matrix, with a key for each column. Nothing is copied.
  static MapSequence from_rows(Tensor keys, Tensor rows);

  std::size_t size() const;
  /// Throws if the index is past the end.
  Map at(std::size_t index) const;

  /// Whether the maps are the rows of one matrix, as those of ZipMap are.
  bool has_rows() const { return parts_->size() == 2 && parts_->back().shape().size() == 2; }
  /// The keys that all the maps share, and their values as [maps, keys]. These throw unless `has_rows`.
  const Tensor& keys() const;
  const Tensor& rows() const;

 private:
  friend class Value;
  explicit MapSequence(std::shared_ptr<std::vector<Tensor>> parts) : parts_(std::move(parts)) {}

  /// The keys and the rows, or else the keys and the values of each map in turn.
  std::shared_ptr<std::vector<Tensor>> parts_;
};

}  // namespace tenon
