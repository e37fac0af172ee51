// Searches for input sizes that meet a model's conditions, changing one size at a time.
#include "cli/default_sizes.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

namespace tenon::cli {
namespace {

using Sizes = std::vector<std::int64_t>;

constexpr std::int64_t farthest_step = 1024;

struct ConditionHash {
  std::size_t operator()(const Condition& condition) const { return condition.hash(); }
};

/// The distinct conditions that input sizes alone decide.
std::vector<Condition> conditions_on_inputs(const TypedGraph& typed) {
  std::vector<Condition> conditions;
  std::unordered_set<Condition, ConditionHash> seen;
  for (const Check& check : typed.graph.checks) {
    const Condition& condition = check.requirement.condition;
    bool is_decided = true;
    condition.for_each_symbol([&](const Symbol& symbol) { is_decided = is_decided && typed.symbols.is_input(symbol); });
    if (is_decided && seen.insert(condition).second) {
      conditions.push_back(condition);
    }
  }
  return conditions;
}

bool holds(const Condition& condition, const Sizes& sizes) {
  try {
    return condition.holds(sizes);
  } catch (const Error&) {
    return false;  // These sizes divide by zero, or overflow.
  }
}

class SizeSearch {
 public:
  explicit SizeSearch(const TypedGraph& typed)
      : conditions_(conditions_on_inputs(typed)),
        sizes_(typed.symbols.inputs.size(), default_length),
        ranges_(sizes_.size(), Symbol().range) {
    for (const ValueType& type : typed.feed_types) {
      for (std::size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
        if (const Symbol* symbol = (*type.shape)[axis].symbol()) {
          const bool is_batch = axis == 0 && type.shape->size() > 1;
          ranges_[symbol->id] = symbol->range;
          sizes_[symbol->id] =
              std::clamp(is_batch ? default_batch : sizes_[symbol->id], symbol->range.low, symbol->range.high);
        }
      }
    }
  }

  Sizes run() {
    // Mending one condition may break another, so the search has to be cut off.
    for (std::size_t round = 0; round < 8 * sizes_.size(); ++round) {
      const auto broken = std::ranges::find_if(conditions_, [&](const auto& each) { return !holds(each, sizes_); });
      if (broken == conditions_.end() || !mend(*broken)) {
        break;
      }
    }
    return sizes_;
  }

 private:
  struct Move {
    std::uint32_t symbol;
    std::int64_t size;
  };

  /// Larger sizes come first, since a size of 1 meets most conditions and is the least like actual use.
  std::vector<Move> moves_for(const Condition& condition) const {
    std::map<std::uint32_t, std::int64_t> symbols;
    condition.for_each_symbol([&](const Symbol& symbol) { symbols[symbol.id] = sizes_[symbol.id]; });
    std::vector<Move> moves;
    for (const std::int64_t direction : {1, -1}) {
      for (std::int64_t step = 1; step <= farthest_step; ++step) {
        for (const auto& [symbol, size] : symbols) {
          moves.push_back({symbol, size + (direction * step)});
        }
      }
    }
    for (const auto& [symbol, size] : symbols) {
      const Condition alone = condition.substitute([&, id = symbol](const Symbol& other) {
        return other.id == id ? std::nullopt : std::optional<Dim>(sizes_[other.id]);
      });
      for (const Deduction& deduction : deduce(alone)) {
        moves.push_back({symbol, std::max(deduction.range.low, std::min(size, deduction.range.high))});
      }
    }
    return moves;
  }

  /// Makes the move that meets this condition and leaves the fewest others broken.
  bool mend(const Condition& condition) {
    std::optional<Move> best;
    std::ptrdiff_t fewest = 0;
    for (const Move& move : moves_for(condition)) {
      const Interval& range = ranges_[move.symbol];
      if (move.size < std::max(range.low, std::int64_t{1}) || move.size > range.high) {
        continue;
      }
      const std::int64_t before = std::exchange(sizes_[move.symbol], move.size);
      if (holds(condition, sizes_)) {
        const auto broken = std::ranges::count_if(conditions_, [&](const auto& each) { return !holds(each, sizes_); });
        if (!best || broken < fewest) {
          best = move;
          fewest = broken;
        }
      }
      sizes_[move.symbol] = before;
      if (best && fewest == 0) {
        break;
      }
    }
    if (best) {
      sizes_[best->symbol] = best->size;
    }
    return best.has_value();
  }

  std::vector<Condition> conditions_;
  Sizes sizes_;
  std::vector<Interval> ranges_;
};

}  // namespace

std::vector<std::int64_t> default_sizes(const TypedGraph& typed) { return SizeSearch(typed).run(); }

}  // namespace tenon::cli
