#include "ops/classical/forest_sweep.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/classical/forest_sweep.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/vector_parts-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

using namespace parts;

HWY_FLATTEN void sweep_tree(std::span<const ForestSweep::Branch> branches, std::uint32_t root, const float* columns,
                            std::uint32_t* leaves) {
  constexpr std::int64_t vectors = 4;
  const hn::RebindToUnsigned<decltype(tag)> node_tag;
  for (std::int64_t first = 0; first < ForestSweep::tile; first += vectors * lanes) {
    std::array<hn::Vec<decltype(node_tag)>, vectors> places;
    for (auto& place : places) {
      place = hn::Set(node_tag, root);
    }
    for (const ForestSweep::Branch& branch : branches) {
      const float* const values = columns + branch.column * ForestSweep::tile + first;
      const auto children = hn::Set(node_tag, branch.children);
      const auto second_children = hn::Add(children, hn::Set(node_tag, 1));
#pragma GCC unroll 4
      for (std::int64_t index = 0; index < vectors; ++index) {
        const auto passes = hn::Ge(hn::LoadU(tag, values + index * lanes), hn::Set(tag, branch.bound));
        const auto next = hn::IfThenElse(hn::RebindMask(node_tag, passes), second_children, children);
        places[index] = hn::IfThenElse(hn::Eq(places[index], hn::Set(node_tag, branch.node)), next, places[index]);
      }
    }
#pragma GCC unroll 4
    for (std::int64_t index = 0; index < vectors; ++index) {
      hn::StoreU(places[index], node_tag, leaves + first + index * lanes);
    }
  }
}

std::int64_t sweep_lanes() { return lanes; }

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(sweep_tree);
HWY_EXPORT(sweep_lanes);

std::optional<ForestSweep> ForestSweep::of(const ForestLayout<float>& forest) {
  if (!forest.set_tests.empty()) {
    return std::nullopt;
  }
  // Per sample, a step of a walk costs about two visits of a whole vector, and gathering a column about one.
  const std::int64_t lanes = std::min<std::int64_t>(HWY_DYNAMIC_DISPATCH(sweep_lanes)(), 8);
  const std::int64_t budget = 2 * lanes * std::reduce(forest.depths.begin(), forest.depths.end());
  ForestSweep sweep;
  std::map<Column, std::uint32_t> numbers;
  for (std::uint32_t root = 0; root < forest.depths.size(); ++root) {
    for (std::set<std::uint32_t> pending{root}; !pending.empty(); pending.erase(pending.begin())) {
      const std::uint32_t position = *pending.begin();
      const TreeNode<float>& node = forest.nodes[position];
      if (node.children == position) {
        continue;
      }
      const auto [column, is_new] = numbers.try_emplace({node.feature, node.scale}, numbers.size());
      if (is_new) {
        sweep.columns_.push_back(column->first);
      }
      sweep.branches_.push_back({position, node.children, column->second, node.bound});
      if (std::ssize(sweep.branches_) + lanes * sweep.column_count() > budget) {
        return std::nullopt;
      }
      pending.insert({node.children, node.children + 1});
    }
    sweep.starts_.push_back(sweep.branches_.size());
  }
  return sweep;
}

void ForestSweep::gather(const float* samples, std::int64_t count, std::int64_t features, float* columns) const {
  for (const auto [feature, scale] : columns_) {
    for (std::int64_t sample = 0; sample < count; ++sample) {
      columns[sample] = scale * samples[sample * features + feature];
    }
    std::fill(columns + count, columns + tile, 0.0F);
    columns += tile;
  }
}

void ForestSweep::find_leaves(std::int64_t tree, const float* columns, std::uint32_t* leaves) const {
  const std::span branches(branches_.data() + starts_[tree], branches_.data() + starts_[tree + 1]);
  HWY_DYNAMIC_DISPATCH(sweep_tree)(branches, static_cast<std::uint32_t>(tree), columns, leaves);
}

}  // namespace tenon::cpu
#endif
