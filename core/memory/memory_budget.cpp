#include "core/memory/memory_budget.hpp"

#include "core/graph/remedies.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {

MemoryBudget::Charge MemoryBudget::charge(std::size_t bytes) const {
  std::size_t before = held();
  while (bytes <= limit_ - before) {
    if (held_->compare_exchange_weak(before, before + bytes, std::memory_order_relaxed)) {
      return {held_, bytes};
    }
  }
  failed("out of memory: {} bytes are needed beside the {} in use, past the limit of {}; {}", bytes, before, limit_,
         how_to_move_limit("memory_bytes"));
}

}  // namespace tenon
