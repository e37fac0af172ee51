#include "core/eager/packed_weights.hpp"

#include <algorithm>
#include <ranges>

#include "core/eager/dispatch.hpp"
#include "core/eager/locks.hpp"
#include "core/execute/transfers.hpp"

namespace tenon {
namespace {

/// Compiling costs more than packing a small weight does, and a training step reads each weight once or twice.
constexpr std::uint32_t reads_before_packing = 3;
/// For different sizes of the other operands.
constexpr std::size_t most_packed_calls = 8;

/// Counts a read of the cell, and returns whether its elements look like staying.
bool is_steady(Cell& cell) {
  const std::uint64_t version = cell.variable.version();
  Cell::Packings& packings = cell.packings;
  packings.reads = std::exchange(packings.version, version) == version ? packings.reads + 1 : 1;
  packings.reads = std::min(packings.reads, reads_before_packing);
  // The user may write to shared memory at any time.
  return packings.reads == reads_before_packing && !cell.is_shared && cell.type->shape &&
         cell.type->dtype != DType::string;
}

ConstantPtr constant_over(Tensor tensor) {
  struct Elements final : ConstantSource {
    explicit Elements(Tensor held) : tensor(std::move(held)) {}
    Tensor tensor;
  };
  const auto source = std::make_shared<Elements>(std::move(tensor));
  return std::make_shared<Constant>(source->tensor.dtype(), source->tensor.shape(),
                                    static_cast<const std::byte*>(source->tensor.data()), source);
}

}  // namespace

bool PackedCall::serves(const Dispatch& dispatch, std::span<const CellPtr> inputs) const {
  return fed_.get() == &dispatch && std::ranges::all_of(weights_, [&](const Weight& weight) {
           const CellPtr& cell = inputs[weight.position];
           return !weight.cell.owner_before(cell) && !cell.owner_before(weight.cell) &&
                  cell->variable.version() == weight.version;
         });
}

bool PackedCall::is_current() const {
  return std::ranges::all_of(weights_, [](const Weight& weight) {
    const CellPtr cell = weight.cell.lock();
    return cell && cell->variable.version() == weight.version;
  });
}

std::shared_ptr<const Routine> PackedCall::routine(std::span<const CellPtr> inputs, Workspace& workspace) {
  const std::scoped_lock lock(compiling_);
  if (!routine_) {
    CallGraph call = *fed_->with_weights;
    try {
      for (const Weight& weight : weights_) {
        const Tensor elements = densified(inputs[weight.position]->value().tensor(), workspace);
        call.input_types[weight.position] = ValueType::of(constant_over(elements));
      }
      routine_ = compile_graph(fed_->routine->platform(), call).routine;
    } catch (const Error&) {
      routine_ = fed_->routine;  // Whatever is wrong with the elements, it will say so as it always did.
    }
  }
  return routine_;
}

std::shared_ptr<PackedCall> PackedCalls::find(const std::shared_ptr<const Dispatch>& dispatch,
                                              std::span<const CellPtr> inputs) {
  const CellPtr& owner = inputs[1];
  if (!owner || !dispatch->routine->access_to(1)) {
    return nullptr;
  }
  std::vector<std::shared_ptr<PackedCall>> evicted;
  const std::scoped_lock lock(dispatch_mutex());
  std::vector<std::shared_ptr<PackedCall>>& known = owner->packings.calls;
  const auto found = std::ranges::find_if(known, [&](const auto& call) { return call->serves(*dispatch, inputs); });
  if (found != known.end()) {
    return *found;
  }
  std::vector<PackedCall::Weight> weights;
  for (std::size_t position = 1; position < inputs.size(); ++position) {
    if (inputs[position] && dispatch->routine->access_to(position) && is_steady(*inputs[position])) {
      weights.push_back({position, inputs[position], inputs[position]->packings.version});
    }
  }
  if (weights.empty() || weights.front().position != 1) {
    return nullptr;
  }
  // The next packing has to be earned too, or sizes that keep changing would compile on every call.
  owner->packings.reads = 0;
  evicted = std::exchange(known, {});
  std::ranges::copy_if(evicted | std::views::drop(evicted.size() == most_packed_calls ? 1 : 0),
                       std::back_inserter(known), &PackedCall::is_current);
  if (!owner->packings.is_listed) {
    if (owners_.size() == owners_.capacity()) {
      std::erase_if(owners_, [](const std::weak_ptr<Cell>& cell) { return cell.expired(); });
    }
    owners_.push_back(owner);
    owner->packings.is_listed = true;
  }
  owner->packings.has_calls = true;
  return known.emplace_back(std::make_shared<PackedCall>(dispatch, std::move(weights)));
}

void PackedCalls::clear() {
  std::unique_lock lock(dispatch_mutex());
  const std::vector<std::weak_ptr<Cell>> owners = owners_;
  lock.unlock();
  for (const std::weak_ptr<Cell>& owner : owners) {
    if (const CellPtr cell = owner.lock()) {
      drop_packed_calls(*cell);
    }
  }
}

void drop_packed_calls(Cell& cell) {
  if (cell.packings.has_calls) {
    std::vector<std::shared_ptr<PackedCall>> dropped;
    const std::scoped_lock lock(dispatch_mutex());
    dropped.swap(cell.packings.calls);
    cell.packings.has_calls = false;
  }
}

}  // namespace tenon
