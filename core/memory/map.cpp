#include "tenon/map.hpp"

#include <algorithm>

#include "core/memory/storage.hpp"

namespace tenon {
namespace {

template <typename Key>
void require_distinct(std::vector<Key> keys) {
  std::ranges::sort(keys);
  if (const auto repeated = std::ranges::adjacent_find(keys); repeated != keys.end()) {
    invalid("the keys of a map must differ, and {} is there twice", printable(fmt::to_string(*repeated)));
  }
}

/// The values have a key for each position of their last axis.
std::shared_ptr<std::vector<Tensor>> checked_entries(Tensor keys, Tensor values, std::size_t value_rank) {
  require_map_types(keys.dtype(), values.dtype());
  if (keys.shape().size() != 1 || values.shape().size() != value_rank || values.shape().back() != keys.count()) {
    invalid("a map needs a list of keys, and a {} for each, got {} and {}", value_rank == 1 ? "value" : "column",
            keys.type_name(), values.type_name());
  }
  if (TensorAccess::storage(keys)->place != nullptr || TensorAccess::storage(values)->place != nullptr) {
    invalid("a map must be in host memory, got keys on {} and values on {}", keys.device(), values.device());
  }
  if (keys.dtype() == DType::string) {
    std::vector<std::string_view> texts;
    for (const tenon_string& key : keys.values<const tenon_string>()) {
      texts.emplace_back(key.data, key.length);
    }
    require_distinct(std::move(texts));
  } else {
    const std::span<const std::int64_t> numbers = keys.values<const std::int64_t>();
    require_distinct(std::vector(numbers.begin(), numbers.end()));
  }
  return std::make_shared<std::vector<Tensor>>(std::vector{std::move(keys), std::move(values)});
}

}  // namespace

Map Map::from(Tensor keys, Tensor values) { return Map(checked_entries(std::move(keys), std::move(values), 1)); }

MapSequence MapSequence::from(const std::vector<Map>& maps) {
  auto parts = std::make_shared<std::vector<Tensor>>();
  for (const Map& map : maps) {
    const Map& first = maps.front();
    if (map.keys().dtype() != first.keys().dtype() || map.values().dtype() != first.values().dtype()) {
      invalid("the maps of a sequence must have one type, got map<{}, {}> and map<{}, {}>", first.keys().dtype(),
              first.values().dtype(), map.keys().dtype(), map.values().dtype());
    }
    parts->insert(parts->end(), {map.keys(), map.values()});
  }
  return MapSequence(std::move(parts));
}

MapSequence MapSequence::from_rows(Tensor keys, Tensor rows) {
  return MapSequence(checked_entries(std::move(keys), std::move(rows), 2));
}

std::size_t MapSequence::size() const {
  return has_rows() ? static_cast<std::size_t>(rows().shape().front()) : parts_->size() / 2;
}

Map MapSequence::at(std::size_t index) const {
  if (index >= size()) {
    invalid("index {} is outside a sequence of {} maps", index, size());
  }
  if (!has_rows()) {
    return Map(std::make_shared<std::vector<Tensor>>(std::vector{(*parts_)[2 * index], (*parts_)[(2 * index) + 1]}));
  }
  const Tensor& matrix = rows();
  const std::int64_t width = keys().count();
  std::byte* first = static_cast<std::byte*>(matrix.data()) + (index * byte_size(matrix.dtype(), width));
  const Tensor row = Tensor::borrow(matrix.dtype(), {width}, first, TensorAccess::storage(matrix));
  return Map(std::make_shared<std::vector<Tensor>>(std::vector{keys(), row}));
}

const Tensor& MapSequence::keys() const {
  rows();
  return parts_->front();
}

const Tensor& MapSequence::rows() const {
  if (!has_rows()) {
    invalid("each map of this sequence has keys of its own, so they are not the rows of a matrix");
  }
  return parts_->back();
}

Value::Value(const Map& map) : parts_(map.parts_), container_(Container::map) {}

Value::Value(const MapSequence& maps) : parts_(maps.parts_), container_(Container::map_sequence) {}

Map Value::map() const {
  if (!is_map()) {
    invalid("the value is {}, not a map", kind_of(*this));
  }
  return Map(parts_);
}

MapSequence Value::map_sequence() const {
  if (!is_map_sequence()) {
    invalid("the value is {}, not a sequence of maps", kind_of(*this));
  }
  return MapSequence(parts_);
}

}  // namespace tenon
