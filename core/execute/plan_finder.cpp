#include "core/execute/plan_finder.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/execute/transfers.hpp"
#include "core/graph/limit_checks.hpp"

namespace tenon {
namespace {

/// Sizes that keep growing, or shrinking, will not come again, and their plans would only push others out of the cache.
/// Sizes that take turns all end up there, since a hit starts the count anew.
constexpr int misses_before_refit = 2;
/// Sizes that have stopped growing get a plan of their own after all, since a device can record the whole of that.
constexpr std::uint64_t repeats_before_own_plan = 8;

bool can_be_recorded(const Plan& plan) {
  return std::ranges::any_of(
      plan.steps, [](const Step& step) { return step.backend != nullptr && step.backend->capture.begin != nullptr; });
}

/// Some ranks are told only by actual sizes, and so were not checked at load.
void check_ranks(const Plan& plan, const Graph& graph, const Limits& limits) {
  for (const PlannedTensor& tensor : plan.tensors) {
    if (tensor.value == no_value) {
      continue;
    }
    try {
      check_rank(tensor.shape.size(), limits);
    } catch (const Error& fault) {
      throw located(fmt::format("value \"{}\"", graph.values[tensor.value].name), fault);
    }
  }
}

}  // namespace

BoundPlan& PlanFinder::find(const SegmentEntry& entry, Workspace& workspace) {
  write_key(entry, workspace);
  const bool is_repeat = !bindings_.empty() && bindings_.front().key == key_;
  repeats_ = is_repeat ? repeats_ + 1 : 0;
  if (is_repeat && !(bindings_.front().elastic && repeats_ == repeats_before_own_plan &&
                     can_be_recorded(*bindings_.front().bound.plan()))) {
    return bindings_.front().bound;
  }
  const auto known =
      std::ranges::find_if(bindings_, [&](const Binding& each) { return !each.elastic && each.key == key_; });
  if (known != bindings_.end()) {
    trend_ = 0;
    bindings_.splice(bindings_.begin(), bindings_, known);
    return known->bound;
  }
  const bool has_last = !is_repeat && !bindings_.empty() && !bindings_.front().key.empty();
  const int direction = !has_last ? 0 : bindings_.front().key < key_ ? 1 : -1;
  const int earlier = std::exchange(trend_, 0);
  const int trend = direction * earlier > 0 ? earlier + direction : direction;

  std::shared_ptr<const Plan> plan = entry.segment.plans.find(key_).value_or(nullptr);
  if (!plan) {
    write_request(entry);
    // Work that is still queued when a run returns may use the plan.
    const bool may_refit =
        std::abs(trend) >= misses_before_refit && workspace.async_device() == nullptr && !entry.allows_private_layouts;
    if (may_refit && refit(entry, workspace)) {
      trend_ = direction * misses_before_refit;
      bindings_.front().key.swap(key_);
      return bindings_.front().bound;
    }
    plan = entry.segment.plans.obtain(key_, [&] {
      Plan built = plan_segment(entry.schedule, entry.segment, request_, entry.bindings);
      check_ranks(built, entry.schedule.graph(), workspace.platform().config.limits);
      return std::make_shared<const Plan>(std::move(built));
    });
    trend_ = std::abs(trend) < misses_before_refit ? trend : 0;
  }
  Binding& binding = make_room(workspace);
  binding.bound.bind(std::move(plan), workspace);
  binding.key = key_;
  return binding.bound;
}

PlanFinder::Binding& PlanFinder::make_room(const Workspace& workspace) {
  const auto is_worth_keeping = [](const Binding& last) {
    return !last.key.empty() && !last.bound.plan()->captures.empty();
  };
  if (bindings_.empty() || is_worth_keeping(bindings_.front())) {
    if (bindings_.empty() || bindings_.size() < workspace.platform().config.plan_cache_size) {
      bindings_.emplace_back();
    }
    bindings_.splice(bindings_.begin(), bindings_, std::prev(bindings_.end()));
  }
  Binding& binding = bindings_.front();
  binding.key.clear();
  binding.elastic = nullptr;
  return binding;
}

void PlanFinder::make_elastic(const SegmentEntry& entry, const Workspace& workspace) {
  const Plan& last = *bindings_.front().bound.plan();
  // That of a decoder's previous sequence has all its recordings already.
  if (const auto earlier = std::ranges::find_if(bindings_, [](const Binding& each) { return each.elastic != nullptr; });
      earlier != bindings_.end()) {
    if (!earlier->key.empty() && earlier->elastic->varies_like(last, entry.bindings)) {
      bindings_.splice(bindings_.begin(), bindings_, earlier);
      return;
    }
    bindings_.erase(earlier);
  }
  auto elastic = std::make_unique<ElasticPlan>(entry.schedule, entry.segment, last);
  Binding& binding = make_room(workspace);
  binding.bound.bind(elastic->plan(), workspace);
  binding.elastic = std::move(elastic);
}

bool PlanFinder::refit(const SegmentEntry& entry, const Workspace& workspace) {
  if (!bindings_.front().elastic) {
    make_elastic(entry, workspace);
  }
  auto& [key, bound, elastic] = bindings_.front();
  key.clear();
  const ElasticPlan::Outcome outcome = elastic->refit(request_, entry.bindings);
  const bool is_rearranged = outcome == ElasticPlan::Outcome::rearranged;
  // Near the memory limit a new plan is better, since it has no headroom.
  if (outcome == ElasticPlan::Outcome::unfit ||
      (is_rearranged && !workspace.platform().budget.has_room_for(elastic->plan()->arena_bytes))) {
    return false;
  }
  bound.refresh(is_rearranged, workspace);
  return true;
}

void PlanFinder::write_key(const SegmentEntry& entry, Workspace& workspace) {
  const Segment& segment = entry.segment;
  key_.assign(1, entry.allows_private_layouts ? 1 : 0);
  for (const ValueId value : segment.read_by_rules) {
    Value& slot = entry.values[value];
    if (const Storage& storage = *TensorAccess::storage(slot.tensor());
        storage.place != nullptr || storage.layout != nullptr || storage.is_lease()) {
      slot = dense_host_copy(slot, workspace);
    }
    const Tensor& tensor = slot.tensor();
    const std::size_t start = key_.size() + 1;
    key_.push_back(tensor.count());
    key_.resize(start + (tensor.byte_size() + sizeof key_[0] - 1) / sizeof key_[0]);
    std::memcpy(key_.data() + start, tensor.data(), tensor.byte_size());
  }
  for (const ValueId value : segment.incoming) {
    Value& slot = entry.values[value];
    // Control flow can pass a constant off as any value.
    if (entry.schedule.is_mutated(value) && TensorAccess::storage(slot.tensor())->is_constant) {
      slot = slot.tensor().clone();
    }
    const Storage& storage = *TensorAccess::storage(slot.tensor());
    const Integers& shape = slot.tensor().shape();
    key_.push_back(reinterpret_cast<std::intptr_t>(storage.place));
    key_.push_back(reinterpret_cast<std::intptr_t>(storage.layout));
    key_.push_back(std::ssize(shape));
    key_.insert(key_.end(), shape.begin(), shape.end());
    key_.push_back(entry.is_state[value] ? 1 : 0);
    key_.push_back(static_cast<std::int64_t>(storage.spare.axis));
    key_.push_back(storage.spare.size);
  }
  for (const std::uint32_t symbol : segment.symbols) {
    key_.push_back(entry.bindings[symbol]);
  }
  for (const ValueId value : segment.outgoing) {
    key_.push_back((entry.to_host[value] ? 1 : 0) + (entry.is_state[value] ? 2 : 0));
  }
}

void PlanFinder::write_request(const SegmentEntry& entry) {
  const Segment& segment = entry.segment;
  request_.allows_private_layouts = entry.allows_private_layouts;
  request_.is_state = &entry.is_state;
  request_.arrivals.resize(segment.incoming.size());
  for (std::size_t index = 0; index < segment.incoming.size(); ++index) {
    const Tensor& tensor = entry.values[segment.incoming[index]].tensor();
    const bool is_read = std::ranges::binary_search(segment.read_by_rules, segment.incoming[index]);
    const Storage& storage = *TensorAccess::storage(tensor);
    Arrival& arrival = request_.arrivals[index];
    arrival.shape = tensor.shape();
    arrival.place = storage.place;
    arrival.elements = is_read ? Constant::copy_of(tensor.dtype(), tensor.shape(), tensor.data()) : nullptr;
    arrival.layout = storage.layout;
    arrival.layout_owner = storage.layout != nullptr ? storage.layout_owner : nullptr;
    arrival.capacity = storage.spare;
  }
  request_.to_host.clear();
  for (const ValueId value : segment.outgoing) {
    request_.to_host.push_back(entry.to_host[value]);
  }
}

}  // namespace tenon
