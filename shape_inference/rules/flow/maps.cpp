#include "shape_inference/rules/flow/maps.hpp"

#include <algorithm>
#include <numeric>

namespace tenon::rules {
namespace {

template <typename Key>
Integers key_order(const std::vector<Key>& keys, bool keeps_repeats) {
  Integers order(keys.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const auto key_at = [&](std::int64_t position) -> const Key& { return keys[position]; };
  std::ranges::stable_sort(order, {}, key_at);
  if (!keeps_repeats) {
    order.erase(std::ranges::unique(order, {}, key_at).begin(), order.end());
  }
  return order;
}

struct KeyList {
  DType dtype;
  std::int64_t count;
};

/// Reads the keys from whichever of two attributes has some, and resolves their order.
KeyList resolve_keys(Rule& rule, std::string_view integers, std::string_view strings, bool keeps_repeats) {
  const Attributes& attributes = rule.attributes();
  const bool has_integers = attributes.has(integers) && !attributes.integers(integers).empty();
  const bool has_strings = attributes.has(strings) && !attributes.texts(strings).empty();
  if (has_integers == has_strings) {
    invalid("exactly one of {}, {} must be set, got {}", integers, strings, has_integers ? 2 : 0);
  }
  if (has_integers) {
    rule.resolve("order", key_order(attributes.integers(integers), keeps_repeats));
    return {DType::int64, std::ssize(attributes.integers(integers))};
  }
  rule.resolve("order", key_order(attributes.texts(strings), keeps_repeats));
  return {DType::string, std::ssize(attributes.texts(strings))};
}

void require_keys(const Rule& rule, DType dtype) {
  if (rule.type(0).key_dtype != dtype) {
    invalid("the keys of X must be {}, got {}", dtype, rule.type(0).key_dtype);
  }
}

}  // namespace

void zip_map(Rule& rule) {
  const KeyList labels = resolve_keys(rule, "classlabels_int64s", "classlabels_strings", false);
  ValueType maps{.dtype = DType::float32, .is_sequence = true, .key_dtype = labels.dtype};
  if (rule.has_shape(0)) {
    const Shape& scores = rule.rank(0) == 1 ? rule.shape(0) : rule.require_rank("X", 0, 2);
    rule.require_equal("the numbers of scores and of labels", scores.back(), labels.count);
    maps.length = scores.size() == 1 ? 1 : scores.front();
  }
  rule.set_type(0, std::move(maps));
}

void dict_vectorizer(Rule& rule) {
  const KeyList vocabulary = resolve_keys(rule, "int64_vocabulary", "string_vocabulary", true);
  require_keys(rule, vocabulary.dtype);
  rule.set_shape(0, {1, vocabulary.count});
}

void cast_map(Rule& rule) {
  const Attributes& attributes = rule.attributes();
  require_keys(rule, DType::int64);
  const std::string& target = attributes.text("cast_to");
  rule.set_dtype(0, target == "TO_FLOAT" ? DType::float32 : target == "TO_INT64" ? DType::int64 : DType::string);
  if (attributes.text("map_form") == "DENSE") {
    rule.set_shape(0, {1, rule.unknown()});
    return;
  }
  rule.require_at_least("max_map", attributes.integer("max_map"), 1);
  rule.require_at_most("max_map", attributes.integer("max_map"), largest_size);
  rule.set_shape(0, {1, attributes.integer("max_map")});
}

}  // namespace tenon::rules
