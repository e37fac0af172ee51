// Builds each row greedily around a pair that is still uncovered, as AETG does.
#include "cli/plugin_check/pairwise.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace tenon::cli {
namespace {

/// A factor, and a level of it.
using Setting = std::pair<std::size_t, std::size_t>;

class PairCover {
 public:
  PairCover(const Levels& level_counts, std::size_t most_rows, const std::function<bool(const Levels&)>& attempt)
      : counts_(level_counts), rows_left_(most_rows), attempt_(attempt), base_(level_counts.size()) {
    for (std::size_t factor = 0; factor < counts_.size(); ++factor) {
      for (std::size_t level = 0; level < counts_[factor]; ++level) {
        settings_.emplace_back(factor, level);
      }
    }
  }

  bool run() {
    if (!find_base()) {
      return false;
    }
    // A setting also pairs with itself, so that a lone factor has all its levels tried.
    for (auto first = settings_.rbegin(); first != settings_.rend(); ++first) {
      for (auto second = first; second != settings_.rend() && rows_left_ > 0; ++second) {
        if (first == second || first->first != second->first) {
          cover(*first, *second);
        }
      }
    }
    return true;
  }

 private:
  static Levels with(Levels row, Setting setting) {
    row[setting.first] = setting.second;
    return row;
  }

  bool find_base() {
    const auto taken = std::ranges::find_if(settings_, [&](Setting setting) { return try_row(with(base_, setting)); });
    if (taken != settings_.end()) {
      base_ = with(base_, *taken);
    }
    return taken != settings_.end() || try_row(base_);
  }

  bool is_covered(Setting first, Setting second) const { return covered_.contains({first, second}); }

  bool try_row(const Levels& row) {
    const auto [tried, is_new] = was_taken_.try_emplace(row, false);
    if (is_new && rows_left_ > 0 && attempt_(row)) {
      tried->second = true;
      --rows_left_;
      for (std::size_t first = 0; first < row.size(); ++first) {
        for (std::size_t second = 0; second < row.size(); ++second) {
          covered_.insert({{first, row[first]}, {second, row[second]}});
        }
      }
    }
    return tried->second;
  }

  /// Tries each new setting of a refused row alone. Returns whether one of them is refused too.
  bool find_refused(const Levels& row) {
    const std::size_t known = refused_.size();
    for (std::size_t factor = 0; factor < row.size(); ++factor) {
      if (const Setting setting{factor, row[factor]}; !is_covered(setting, setting) && !try_row(with(base_, setting))) {
        refused_.insert(setting);
      }
    }
    return refused_.size() > known;
  }

  Levels row_around(Setting first, Setting second) const {
    std::vector<Setting> chosen{first, second};
    for (std::size_t factor = 0; factor < counts_.size(); ++factor) {
      if (factor == first.first || factor == second.first) {
        continue;
      }
      Setting best{factor, base_[factor]};
      std::ptrdiff_t most_gain = -1;
      for (std::size_t step = 0; step < counts_[factor]; ++step) {
        // Ties go to another level in each row, which also meets more triples.
        const Setting setting{factor, (step + was_taken_.size()) % counts_[factor]};
        const auto gain = std::ranges::count_if(chosen, [&](Setting other) { return !is_covered(setting, other); });
        if (gain > most_gain && !refused_.contains(setting)) {
          best = setting;
          most_gain = gain;
        }
      }
      chosen.push_back(best);
    }
    Levels row(counts_.size());
    for (const auto& [factor, level] : chosen) {
      row[factor] = level;
    }
    return row;
  }

  void cover(Setting first, Setting second) {
    while (!is_covered(first, second) && !refused_.contains(first) && !refused_.contains(second)) {
      const Levels row = row_around(first, second);
      if (!try_row(row) && !find_refused(row)) {
        try_row(with(with(base_, first), second));  // Some combination is at fault, and may not be this one.
        return;
      }
    }
  }

  const Levels& counts_;
  std::size_t rows_left_;
  const std::function<bool(const Levels&)>& attempt_;
  std::vector<Setting> settings_;
  /// The plainest row that was taken.
  Levels base_;
  std::map<Levels, bool> was_taken_;
  /// Each pair in both orders, and each setting of a taken row with itself.
  std::set<std::pair<Setting, Setting>> covered_;
  std::set<Setting> refused_;
};

}  // namespace

bool cover_pairs(const Levels& level_counts, std::size_t most_rows, const std::function<bool(const Levels&)>& attempt) {
  return PairCover(level_counts, most_rows, attempt).run();
}

}  // namespace tenon::cli
