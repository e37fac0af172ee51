#include "core/execute/recordings.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// A caller's allocator may take turns between a few buffers.
constexpr std::size_t most_arrangements = 4;

}  // namespace

Recordings::Recordings(const Plan& plan, Capture capture) {
  const auto add = [&](std::size_t tensor) {
    const std::size_t block = tensor != no_index ? plan.tensors[tensor].block : no_index;
    if (block != no_index && plan.blocks[block].kind != MemoryBlock::Kind::constant &&
        std::ranges::count(blocks_, block) == 0) {
      blocks_.push_back(block);
    }
  };
  for (const Step& step : std::span(plan.steps).subspan(capture.first_step, capture.end_step - capture.first_step)) {
    if (step.kind != Step::Kind::view) {
      std::ranges::for_each(plan.inputs(step), add);
      std::ranges::for_each(plan.outputs(step), add);
      add(step.scratch);
    }
  }
}

Stream::Recording* Recordings::find(std::span<const BlockAddress> addresses, const Workspace& workspace) {
  if (is_given_up_) {
    return nullptr;
  }
  const auto address_of = [&](std::size_t block) { return addresses[block]; };
  const auto known = std::ranges::find_if(arrangements_, [&](const Arrangement& arrangement) {
    return std::ranges::equal(arrangement.addresses, blocks_, {}, {}, address_of);
  });
  if (known != arrangements_.end()) {
    arrangements_.splice(arrangements_.begin(), arrangements_, known);
    return &known->recording;
  }
  if (arrangements_.size() < most_arrangements) {
    arrangements_.push_back({std::vector<BlockAddress>(blocks_.size())});
  }
  Arrangement& oldest = arrangements_.back();
  workspace.retire(oldest.recording);
  oldest.recording = nullptr;
  std::ranges::transform(blocks_, oldest.addresses.begin(), address_of);
  arrangements_.splice(arrangements_.begin(), arrangements_, std::prev(arrangements_.end()));
  return nullptr;
}

void Recordings::retire(const Workspace& workspace) const {
  for (const Arrangement& arrangement : arrangements_) {
    workspace.retire(arrangement.recording);
  }
}

}  // namespace tenon
