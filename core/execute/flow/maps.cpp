// Runs the operators that take or give maps.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include "core/execute/flow/operators.hpp"
#include "core/memory/storage.hpp"
#include "tenon/map.hpp"

namespace tenon::flow {
namespace {

/// The positions in the node's list of keys, sorted by key.
auto key_order(const CoreCall& call) { return std::views::transform(call.node().facts.front().values, &Dim::constant); }

std::string_view text_of(const tenon_string& string) { return {string.data, string.length}; }

template <typename T>
Tensor filled_row(CoreCall& call, std::int64_t width, T padding) {
  const Tensor row = call.allocate(dtype_of<T>, Integers{1, width});
  std::ranges::fill(row.values<T>(), padding);
  return row;
}

Tensor zip_map_keys(CoreCall& call) {
  const Attributes& attributes = call.node().attributes;
  const auto order = key_order(call);
  const DType dtype = call.graph().type(call.node().output()).key_dtype;
  const Tensor keys = call.allocate(dtype, Integers{std::ssize(order)});
  if (dtype == DType::int64) {
    const Integers& labels = attributes.integers("classlabels_int64s");
    std::ranges::transform(order, keys.values<std::int64_t>().begin(), [&](std::int64_t at) { return labels[at]; });
  } else {
    const std::vector<std::string>& labels = attributes.texts("classlabels_strings");
    std::ranges::transform(order, keys.values<tenon_string>().begin(),
                           [&](std::int64_t at) { return tenon_string{labels[at].data(), labels[at].size()}; });
  }
  return keys;
}

/// Copies each value to the columns whose word in the vocabulary is its key.
template <typename Word, typename KeyAt>
void scatter_by_key(const CoreCall& call, const std::vector<Word>& vocabulary, const KeyAt& key_at,
                    const Tensor& values, const Tensor& row) {
  const std::size_t width = byte_size(values.dtype(), 1);
  const auto order = key_order(call);
  const auto word_at = [&](std::int64_t column) -> decltype(key_at(0)) { return vocabulary[column]; };
  for (std::int64_t entry = 0; entry < values.shape().front(); ++entry) {
    for (const std::int64_t column : std::ranges::equal_range(order, key_at(entry), {}, word_at)) {
      std::memcpy(static_cast<std::byte*>(row.data()) + (column * width),
                  static_cast<const std::byte*>(values.data()) + (entry * width), width);
    }
  }
}

template <typename Number>
std::optional<Number> parsed_whole(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n+"), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(" \t\n") + 1));
  Number number{};
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  return fault == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

double number_in(const Tensor& values, std::int64_t entry) {
  if (values.dtype() == DType::float32) {
    return values.values<const float>()[entry];
  }
  const std::optional<double> number = parsed_whole<double>(values.string(entry));
  if (!number) {
    invalid("\"{}\" is not a number", printable(values.string(entry)));
  }
  return *number;
}

std::int64_t integer_in(const Tensor& values, std::int64_t entry) {
  // A double would lose the last digits of a long integer.
  if (const auto exact = values.dtype() == DType::string ? parsed_whole<std::int64_t>(values.string(entry))
                                                         : std::optional<std::int64_t>()) {
    return *exact;
  }
  const double number = number_in(values, entry);
  if (!(std::abs(number) < 0x1p63)) {
    invalid("int64 cannot hold the number {}", number);
  }
  return static_cast<std::int64_t>(number);
}

/// CastMap's output: the values by rising key, or each in the column that its key names.
template <typename T, typename Convert>
Tensor cast_entries(CoreCall& call, const Map& map, T padding, const Convert& convert) {
  const Attributes& attributes = call.node().attributes;
  const std::span<const std::int64_t> keys = map.keys().values<const std::int64_t>();
  const bool is_dense = attributes.text("map_form") == "DENSE";
  const Tensor row = filled_row(call, is_dense ? std::ssize(keys) : attributes.integer("max_map"), padding);
  const std::span<T> columns = row.values<T>();
  Integers entries(keys.size());
  std::iota(entries.begin(), entries.end(), 0);
  std::ranges::sort(entries, {}, [&](std::int64_t entry) { return keys[entry]; });
  for (std::int64_t rank = 0; rank < std::ssize(entries); ++rank) {
    const std::int64_t column = is_dense ? rank : keys[entries[rank]];
    if (column < 0) {
      invalid("the keys of a sparse map must not be negative, got {}", column);
    }
    if (column < std::ssize(columns)) {
      columns[column] = convert(map.values(), entries[rank]);
    }
  }
  return row;
}

}  // namespace

void run_zip_map(CoreCall& call) {
  const Tensor& scores = call.inputs().front().tensor();
  if (!call.graph().type(call.node().input(0)).shape) {
    validate(call);
  }
  const std::int64_t count = scores.shape().size() == 1 ? 1 : scores.shape().front();
  const std::int64_t width = scores.shape().back();
  const auto order = key_order(call);
  Tensor rows = TensorAccess::reshaped(scores, {count, width});
  // Labels nearly always come sorted, and then the maps are a view of the scores.
  if (!std::ranges::equal(order, std::views::iota(std::int64_t{0}, width))) {
    rows = call.allocate(DType::float32, Integers{count, std::ssize(order)});
    const float* row = scores.values<const float>().data();
    float* next = rows.values<float>().data();
    for (std::int64_t index = 0; index < count; ++index, row += width) {
      next = std::ranges::transform(order, next, [&](std::int64_t column) { return row[column]; }).out;
    }
  }
  call.outputs()[0] = TensorAccess::zipped(zip_map_keys(call), std::move(rows));
}

void run_dict_vectorizer(CoreCall& call) {
  const Attributes& attributes = call.node().attributes;
  const Map map = call.inputs().front().map();
  const Tensor& keys = map.keys();
  const Tensor row = call.allocate(map.values().dtype(), Integers{1, std::ssize(key_order(call))});
  std::memset(row.data(), 0, row.byte_size());
  if (keys.dtype() == DType::string) {
    const auto key_at = [words = keys.values<const tenon_string>()](std::int64_t at) { return text_of(words[at]); };
    scatter_by_key(call, attributes.texts("string_vocabulary"), key_at, map.values(), row);
  } else {
    const auto key_at = [numbers = keys.values<const std::int64_t>()](std::int64_t at) { return numbers[at]; };
    scatter_by_key(call, attributes.integers("int64_vocabulary"), key_at, map.values(), row);
  }
  call.outputs()[0] = row;
}

void run_cast_map(CoreCall& call) {
  const Map map = call.inputs().front().map();
  const auto as_float = [](const Tensor& values, std::int64_t entry) {
    return static_cast<float>(number_in(values, entry));
  };
  // The six decimals, and the padding, are those of ONNX Runtime.
  const auto as_text = [&](const Tensor& values, std::int64_t entry) {
    return values.dtype() == DType::string
               ? values.values<const tenon_string>()[entry]
               : call.workspace().text().store(fmt::format("{:f}", number_in(values, entry)));
  };
  switch (call.graph().type(call.node().output()).dtype) {
    case DType::float32: call.outputs()[0] = cast_entries(call, map, 0.0F, as_float); break;
    case DType::int64: call.outputs()[0] = cast_entries(call, map, std::int64_t{0}, integer_in); break;
    default: call.outputs()[0] = cast_entries(call, map, tenon_string{"0.f", 3}, as_text);
  }
}

}  // namespace tenon::flow
