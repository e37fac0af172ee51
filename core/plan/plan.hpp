// What one segment does for one set of sizes: a flat list of steps over planned memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/plan/arena_layout.hpp"
#include "core/plan/prepared_kernel.hpp"

namespace tenon {

class Operation;

inline constexpr std::size_t no_index = static_cast<std::size_t>(-1);

/// The most bytes that the place gives in one allocation, rounded down to the alignment of its tensors.
std::size_t largest_allocation(Place place);

/// A piece of memory whose address is known only when the plan runs. Tensors lie at offsets in it.
struct MemoryBlock {
  enum class Kind : std::uint8_t {
    arena,     ///< The Context's, in which planned tensors take turns.
    incoming,  ///< A value from before the segment.
    outgoing,  ///< A value that outlives the segment.
    constant,  ///< Uploaded once, if it is on a device.
  };

  Kind kind = Kind::arena;
  Place place = nullptr;
  std::size_t bytes = 0;
  /// For an incoming or outgoing value, the tensor that describes it.
  std::size_t tensor = no_index;
  ConstantPtr constant;
  bool may_be_unaligned = false;
  /// For a constant whose elements follow from sizes: the value that has them.
  ValueId evaluated = no_value;
  /// For an outgoing value, the incoming one that it extends and that nothing reads afterwards.
  ValueId past = no_value;
  /// For an arena that one allocation of its device cannot hold: which of its parts this is.
  std::size_t part = 0;
};

/// The part of an arena that some tensors of one byte size share for a while.
struct ArenaSlot {
  std::size_t block = no_index;
  Lifetime lifetime;
};

/// A value in one place and layout.
struct PlannedTensor {
  ValueId value = no_value;
  DType dtype = DType::none;
  Integers shape;
  Place place = nullptr;
  const tenon_layout* layout = nullptr;
  /// The backend that made it, and so owns its layout.
  const Backend* layout_owner = nullptr;
  /// no_index if it has no memory: an input that its kernel skips, or an output that its kernel sizes.
  std::size_t block = no_index;
  std::size_t offset = 0;
  /// Set for an output that its kernel sizes: all that the rule could tell.
  std::shared_ptr<const ValueType> partial_type;
  Capacity capacity;
  /// Set if it lies in an arena.
  std::size_t slot = no_index;

  bool has_gaps() const { return capacity.leaves_gaps(shape); }
  /// In its layout, and with its spare capacity.
  std::size_t bytes() const;
};

struct Step {
  enum class Kind : std::uint8_t {
    kernel,
    convert,  ///< To or from a private layout.
    copy,     ///< Within a place, or between the host and a device.
    wait,     ///< The host waits for a device.
    view,     ///< Nothing happens.
  };

  Kind kind = Kind::kernel;
  /// Who runs it. For a copy or a wait, the device's backend if there is one.
  const Backend* backend = nullptr;
  /// Its inputs and then its outputs are this part of Plan::operands.
  std::size_t first_operand = 0;
  std::size_t input_count = 0;
  std::size_t output_count = 0;
  std::size_t scratch = no_index;
  std::shared_ptr<const PreparedKernel> kernel;
  const Node* node = nullptr;
  std::string reason;
  /// A wait that guards no host memory: it only tells the caller that the device has finished.
  bool is_final = false;
  /// Whether its sizes change from run to run, in a plan that is being refitted.
  bool varies = false;
  /// One of the stream's events, for a download that records it and for a wait that ends there.
  std::size_t event = no_index;

  /// As reports and monitors name them.
  std::string op() const {
    if (node != nullptr) {
      return node->op;
    }
    return kind == Kind::convert ? "Convert" : kind == Kind::wait ? "Wait" : "Copy";
  }
  std::string backend_name() const { return backend != nullptr ? backend->name : "core"; }
};

/// Consecutive steps that a device may record and replay.
struct Capture {
  std::size_t first_step = 0;
  std::size_t end_step = 0;
};

/// An operation, or a part of one, in the order in which the planner met them.
struct PlannedOperation {
  Operation* operation = nullptr;
  /// In the schedule. A part has that of its whole.
  std::size_t position = 0;
  bool has_work = false;
  /// Whether every kernel declined, so that its parts follow.
  bool is_split = false;
};

/// It is immutable once Contexts share it.
struct Plan {
  std::vector<MemoryBlock> blocks;
  std::vector<ArenaSlot> slots;
  /// Those of the segment's incoming values come first.
  std::vector<PlannedTensor> tensors;
  /// Indices of tensors, or no_index for omitted operands.
  std::vector<std::size_t> operands;
  std::vector<Step> steps;
  std::vector<Capture> captures;
  /// An incoming value, and the tensor of an outgoing one that is a view of it and so shares its memory.
  std::vector<std::pair<ValueId, std::size_t>> forwarded;
  /// The symbols that the segment's own rules settled.
  std::vector<std::pair<std::uint32_t, std::int64_t>> settled;
  std::size_t arena_bytes = 0;
  std::size_t live_peak_bytes = 0;

  /// What it was made from, beside its incoming tensors. The numbers are those of Segment::symbols.
  std::vector<PlannedOperation> operations;
  std::vector<std::int64_t> symbol_values;
  std::vector<bool> to_host;

  /// Places the slots, and so gives each arena its size and each tensor in one its offset. It may append blocks.
  void lay_out_arenas();
  void find_captures();

  std::span<const std::size_t> inputs(const Step& step) const {
    return std::span(operands).subspan(step.first_operand, step.input_count);
  }
  std::span<const std::size_t> outputs(const Step& step) const {
    return std::span(operands).subspan(step.first_operand + step.input_count, step.output_count);
  }
};

}  // namespace tenon
