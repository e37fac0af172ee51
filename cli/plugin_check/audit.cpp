#include "cli/plugin_check/audit.hpp"

#include <algorithm>
#include <cstring>
#include <list>
#include <map>

#include "cli/comparison.hpp"
#include "core/execute/completion.hpp"
#include "core/execute/transfers.hpp"
#include "core/loader/abi_tables.hpp"

namespace tenon::cli {
namespace {

using Bytes = std::vector<unsigned char>;

constexpr std::size_t guard_bytes = 1024;
/// As floats, NaN and about 12. No element of a right result is like both.
constexpr std::array<unsigned char, 2> poisons{0xFF, 0x41};

/// A tensor's bytes, wherever they are.
class Memory {
 public:
  Memory(const tenon_tensor& tensor, Place place, Workspace& workspace)
      : tensor_(tensor), place_(place), workspace_(&workspace) {
    const std::int64_t count = checked_count({tensor.shape, static_cast<std::size_t>(tensor.rank)});
    bytes_ = tensor.layout != nullptr ? tensor.layout->byte_size(tensor.layout, &tensor)
                                      : byte_size(static_cast<DType>(tensor.dtype), count);
  }

  const tenon_tensor* tensor() const { return &tensor_; }
  bool is_fenced() const { return storage_ != nullptr; }
  bool can_share_with(const Memory& other) const { return place_ == other.place_ && bytes_ == other.bytes_; }

  /// The same tensor in new memory between two guards, all filled with poison.
  Memory fenced(unsigned char poison) const {
    Memory copy = *this;
    copy.storage_ = workspace_->allocate(place_, bytes_ + 2 * guard_bytes);
    copy.move_to(*copy.storage_);
    copy.write(Bytes(bytes_ + 2 * guard_bytes, poison), true);
    return copy;
  }
  /// For an output that its kernel sizes: as the kernel first finds it, and with the shape that it asks for.
  Memory unsized(const PlannedTensor& planned) const {
    Memory copy = *this;
    copy.tensor_.rank = planned.partial_type->shape ? std::ssize(planned.shape) : TENON_UNKNOWN;
    copy.tensor_.shape = planned.shape.data();
    copy.tensor_.data = nullptr;
    copy.tensor_.buffer = nullptr;
    return copy;
  }
  Memory sized(const Integers& shape) const {
    tenon_tensor tensor = tensor_;
    tensor.rank = std::ssize(shape);
    tensor.shape = shape.data();
    return {tensor, place_, *workspace_};
  }
  /// The same tensor in the memory of a fenced one.
  Memory within(const Memory& other) const {
    Memory copy = *this;
    copy.move_to(*other.storage_);
    return copy;
  }

  Bytes read(bool with_guards = false) const {
    Bytes bytes(bytes_ + (with_guards ? 2 * guard_bytes : 0));
    transfer(start(with_guards), {.data = bytes.data()}, bytes.size());
    return bytes;
  }
  void write(Bytes bytes, bool with_guards = false) const {
    transfer({.data = bytes.data()}, start(with_guards), bytes.size());
  }

  void require_guards(unsigned char poison, std::string_view name) const {
    const Bytes bytes = read(true);
    const auto is_touched = [&](unsigned char byte) { return byte != poison; };
    if (std::any_of(bytes.begin(), bytes.begin() + guard_bytes, is_touched)) {
      invalid("it writes before the start of {}", name);
    }
    if (std::any_of(bytes.end() - guard_bytes, bytes.end(), is_touched)) {
      invalid("it writes past the end of {}", name);
    }
  }

 private:
  void move_to(const Storage& storage) {
    tensor_.data = storage.data != nullptr ? static_cast<std::byte*>(storage.data) + guard_bytes : nullptr;
    tensor_.buffer = storage.buffer;
    tensor_.offset = storage.buffer != nullptr ? guard_bytes : 0;
  }

  tenon_tensor start(bool with_guards) const {
    return with_guards ? tenon_tensor{.data = storage_->data, .buffer = storage_->buffer} : tensor_;
  }

  void transfer(const tenon_tensor& source, const tenon_tensor& target, std::size_t count) const {
    if (place_ != nullptr) {
      workspace_->stream(*place_).copy(source, target, count);
      workspace_->stream(*place_).wait();
    } else if (count > 0) {
      std::memcpy(target.data, source.data, count);
    }
  }

  tenon_tensor tensor_;
  Place place_;
  Workspace* workspace_;
  std::size_t bytes_;
  std::shared_ptr<Storage> storage_;
};

/// A step's inputs, outputs and scratch, in that order, as its first run left them.
struct Operands {
  explicit Operands(const StepEvent& event)
      : step(*event.step), call(*KernelCall::of(event.call)), workspace(call.workspace) {
    const Plan& plan = call.plan;
    std::vector<std::size_t> indices(plan.inputs(step).begin(), plan.inputs(step).end());
    indices.insert(indices.end(), plan.outputs(step).begin(), plan.outputs(step).end());
    indices.push_back(step.scratch);
    for (const std::size_t index : indices) {
      const PlannedTensor* tensor = planned.emplace_back(index != no_index ? &plan.tensors[index] : nullptr);
      given.push_back(tensor != nullptr ? &call.tensors[index] : nullptr);
      const bool has_memory = tensor != nullptr && (tensor->block != no_index || tensor->partial_type);
      originals.push_back(has_memory ? std::optional(Memory(*given.back(), tensor->place, workspace)) : std::nullopt);
    }
  }

  std::string name_of(std::size_t operand) const {
    if (operand < step.input_count) {
      return fmt::format("input {}", operand);
    }
    return operand + 1 < given.size() ? fmt::format("output {}", operand - step.input_count) : "its scratch memory";
  }

  bool is_mutated(std::size_t input) const {
    const Node& node = *step.node;
    return !node.fused && node.definition->signature.input(input)->is_mutated;
  }

  const Step& step;
  const KernelCall& call;
  Workspace& workspace;
  std::vector<const PlannedTensor*> planned;
  std::vector<const tenon_tensor*> given;
  std::vector<std::optional<Memory>> originals;
};

/// The positions, among all operands, of an output and of the input whose memory it takes.
using Sharing = std::optional<std::pair<std::size_t, std::size_t>>;

/// One more run of a kernel, as the first of a Context, with guards around all that it may touch.
class Replay final : public MemoryProvider {
 public:
  Replay(const Operands& operands, unsigned char poison, Sharing sharing)
      : operands_(operands), step_(operands.step), poison_(poison), sharing_(sharing), tensors_(operands.given) {
    for (std::size_t operand = 0; operand < tensors_.size(); ++operand) {
      if (const std::optional<Memory>& original = operands.originals[operand]) {
        tensors_[operand] = fenced_.emplace(operand, guarded_copy(operand, *original)).first->second.tensor();
      }
    }
  }

  /// Returns the outputs.
  std::vector<Value> run() {
    KernelCall call = operands_.call;
    point_call_at(call, step_, tensors_.data(), tensors_.back());
    call.provider = this;
    NodeStates states;  // With none, the kernel draws the random keys of its first run.
    call.workspace.swap_states(states);
    call_plugin([&](tenon_error* error) { return run_to_end(call, error); });
    call.workspace.swap_states(states);

    require_state_guards();
    std::vector<Value> outputs(step_.output_count);
    for (const auto& [operand, memory] : fenced_) {
      require_intact(operand, memory);
      if (operand >= step_.input_count && operand + 1 < tensors_.size()) {
        const PlannedTensor& planned = *operands_.planned[operand];
        outputs[operand - step_.input_count] =
            dense_host_copy(*memory.tensor(), planned.place, planned.layout_owner, call.workspace);
      }
    }
    return outputs;
  }

  void size_output(std::size_t output, std::span<const std::int64_t> shape) override {
    Memory& memory = fenced_.at(step_.input_count + output);
    memory = memory.sized(shapes_.emplace_back(shape.begin(), shape.end())).fenced(poison_);
  }

  void* context_state(std::size_t bytes) override {
    if (!state_ || bytes > state_->read().size()) {
      require_state_guards();
      Bytes contents = state_ ? state_->read() : Bytes();
      contents.resize(bytes);
      const Integers& shape = shapes_.emplace_back(1, std::ssize(contents));
      const tenon_tensor list{.dtype = TENON_UINT8, .rank = 1, .shape = shape.data()};
      state_ = Memory(list, nullptr, operands_.workspace).fenced(poison_);
      state_->write(std::move(contents));
    }
    return state_->tensor()->data;
  }

 private:
  Memory guarded_copy(std::size_t operand, const Memory& original) const {
    if (sharing_ && sharing_->first == operand) {
      return original.within(fenced_.at(sharing_->second));
    }
    if (operand >= step_.input_count && operands_.planned[operand]->partial_type) {
      return original.unsized(*operands_.planned[operand]);
    }
    Memory memory = original.fenced(poison_);
    if (operand < step_.input_count) {
      memory.write(original.read());
    }
    return memory;
  }

  void require_state_guards() const {
    if (state_) {
      state_->require_guards(poison_, "its state");
    }
  }

  void require_intact(std::size_t operand, const Memory& memory) const {
    if (sharing_ && operand == sharing_->first) {
      return;
    }
    if (!memory.is_fenced()) {
      invalid("it does not always size {}", operands_.name_of(operand));
    }
    memory.require_guards(poison_, operands_.name_of(operand));
    const bool must_stay =
        operand < step_.input_count && !operands_.is_mutated(operand) && (!sharing_ || operand != sharing_->second);
    if (must_stay && memory.read() != operands_.originals[operand].value().read()) {
      invalid("it changes {}", operands_.name_of(operand));
    }
  }

  const Operands& operands_;
  const Step& step_;
  unsigned char poison_;
  Sharing sharing_;
  std::vector<const tenon_tensor*> tensors_;
  std::map<std::size_t, Memory> fenced_;
  std::optional<Memory> state_;
  /// What the tensors that were sized during the run point to.
  std::list<Integers> shapes_;
};

/// What a replay must give. The first run has changed an input that the kernel mutates, and so tells nothing then.
std::vector<Value> expected_outputs(const StepEvent& event, const Operands& operands) {
  for (std::size_t input = 0; input < event.step->input_count; ++input) {
    if (operands.is_mutated(input)) {
      return Replay(operands, poisons[1], std::nullopt).run();
    }
  }
  return event.outputs;
}

void replay_every_way(const StepEvent& event) {
  const Step& step = *event.step;
  const Operands operands(event);
  const std::vector<Value> expected = expected_outputs(event, operands);
  const auto replay = [&](unsigned char poison, Sharing sharing) {
    const std::vector<Value> outputs = Replay(operands, poison, sharing).run();
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      const std::optional<std::string> fault =
          outputs[output].is_nothing() ? std::nullopt : difference(outputs[output], expected[output]);
      if (fault && sharing) {
        invalid("it allows {} in place of {}, but then gives another result: {}", operands.name_of(sharing->first),
                operands.name_of(sharing->second), *fault);
      }
      if (fault) {
        invalid("it leaves part of output {} unwritten, or reads memory that is not its own: {}", output, *fault);
      }
    }
  };
  for (const unsigned char poison : poisons) {
    replay(poison, std::nullopt);
  }
  for (const auto& [output, input] : step.kernel->in_place()) {
    const std::size_t operand = step.input_count + output;
    const std::optional<Memory>& source = operands.originals[input];
    const std::optional<Memory>& target = operands.originals[operand];
    if (source && target && !operands.planned[operand]->partial_type && source->can_share_with(*target)) {
      replay(poisons[0], std::pair(operand, input));
    }
  }
}

}  // namespace

void audit(const StepEvent& event) {
  try {
    replay_every_way(event);
  } catch (const Error& fault) {
    throw located("the kernel for " + event.step->node->op, fault);
  }
}

}  // namespace tenon::cli
