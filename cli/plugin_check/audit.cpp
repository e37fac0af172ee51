#include "cli/plugin_check/audit.hpp"

#include <algorithm>
#include <list>
#include <map>

#include "cli/plugin_check/guarded_memory.hpp"
#include "cli/plugin_check/runs.hpp"
#include "core/execute/completion.hpp"
#include "core/execute/transfers.hpp"
#include "core/loader/abi_tables.hpp"

namespace tenon::cli {
namespace {

/// As floats, NaN and about 12. No element of a right result is like both.
constexpr std::array<unsigned char, 2> poisons{0xFF, 0x41};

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
      originals.push_back(has_memory ? std::optional(GuardedMemory(*given.back(), tensor->place, workspace))
                                     : std::nullopt);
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
  std::vector<std::optional<GuardedMemory>> originals;
};

/// How a replay lays out its operands.
struct Arrangement {
  /// Which of the poisons surrounds the inputs. The outputs get the other, so that a copy which runs over shows.
  std::size_t poison = 0;
  /// The positions, among all operands, of each output that takes an input's memory, and of that input.
  std::map<std::size_t, std::size_t> shared;
};

/// One more run of a kernel, as the first of a Context, with guards around all that it may touch.
class Replay final : public MemoryProvider {
 public:
  Replay(const Operands& operands, const Arrangement& arrangement)
      : operands_(operands),
        step_(operands.step),
        shared_(arrangement.shared),
        input_poison_(poisons[arrangement.poison]),
        poison_(poisons[1 - arrangement.poison]),
        tensors_(operands.given) {
    for (std::size_t operand = 0; operand + 1 < tensors_.size(); ++operand) {
      if (const std::optional<GuardedMemory>& original = operands.originals[operand]) {
        tensors_[operand] = fenced_.emplace(operand, guarded_copy(operand, *original)).first->second.tensor();
      }
    }
    if (const std::size_t bytes = step_.kernel->scratch_bytes(); bytes > 0) {
      const GuardedMemory scratch = list_of_bytes(bytes, place_of(*step_.backend));
      tensors_.back() = fenced_.emplace(tensors_.size() - 1, scratch).first->second.tensor();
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
            dense_host_copy(*memory.tensor(), planned.place, planned.layout_owner, call.workspace, memory.capacity());
      }
    }
    return outputs;
  }

  void size_output(std::size_t output, std::span<const std::int64_t> shape) override {
    GuardedMemory& memory = fenced_.at(step_.input_count + output);
    memory = memory.sized(shapes_.emplace_back(shape.begin(), shape.end())).fenced(poison_);
  }

  void* context_state(std::size_t bytes) override {
    if (!state_ || bytes > state_->read().size()) {
      require_state_guards();
      Bytes contents = state_ ? state_->read() : Bytes();
      contents.resize(bytes);
      state_ = list_of_bytes(bytes, nullptr);
      state_->write(contents);
    }
    return state_->tensor()->data;
  }

 private:
  GuardedMemory list_of_bytes(std::size_t count, Place place) {
    const Integers& shape = shapes_.emplace_back(1, static_cast<std::int64_t>(count));
    const tenon_tensor list{.size = sizeof list, .dtype = TENON_UINT8, .rank = 1, .shape = shape.data()};
    return GuardedMemory(list, place, operands_.workspace).fenced(poison_);
  }

  GuardedMemory guarded_copy(std::size_t operand, const GuardedMemory& original) const {
    if (shared_.contains(operand)) {
      return original.within(fenced_.at(shared_.at(operand)));
    }
    if (operand >= step_.input_count) {
      const PlannedTensor& planned = *operands_.planned[operand];
      return planned.partial_type
                 ? original.unsized(planned)
                 : original.fenced(poison_, step_.kernel->outputs()[operand - step_.input_count].capacity);
    }
    const GuardedMemory memory = original.fenced(input_poison_, step_.kernel->offer().inputs[operand].capacity);
    memory.write(original.read());
    return memory;
  }

  void require_state_guards() const {
    if (state_) {
      state_->require_guards("its state");
    }
  }

  void require_intact(std::size_t operand, const GuardedMemory& memory) const {
    if (std::ranges::any_of(shared_, [&](const auto& pair) { return pair.second == operand; })) {
      return;  // Its memory is an output's.
    }
    if (!memory.is_fenced()) {
      invalid("it does not always size {}", operands_.name_of(operand));
    }
    memory.require_guards(operands_.name_of(operand));
    const bool must_stay = operand < step_.input_count && !operands_.is_mutated(operand);
    if (must_stay && memory.read() != operands_.originals[operand].value().read()) {
      invalid("it changes {}", operands_.name_of(operand));
    }
  }

  const Operands& operands_;
  const Step& step_;
  std::map<std::size_t, std::size_t> shared_;
  unsigned char input_poison_;
  unsigned char poison_;
  std::vector<const tenon_tensor*> tensors_;
  std::map<std::size_t, GuardedMemory> fenced_;
  std::optional<GuardedMemory> state_;
  /// What the tensors that were sized during the run point to.
  std::list<Integers> shapes_;
};

class Audit {
 public:
  explicit Audit(const StepEvent& event) : step_(*event.step), operands_(event), expected_(event.outputs) {
    // The first run has changed an input that the kernel mutates, and so tells nothing then.
    for (std::size_t input = 0; input < step_.input_count; ++input) {
      if (operands_.is_mutated(input)) {
        expected_ = Replay(operands_, {.poison = 1}).run();
      }
    }
  }

  void replay_apart(std::size_t poison) const {
    if (const std::optional<Fault> fault = replay({poison})) {
      invalid("it leaves part of output {} unwritten, or reads memory that is not its own: {}", fault->output,
              fault->how);
    }
  }

  void replay_in_place() const {
    for (const auto& [output, input] : step_.kernel->in_place()) {
      const std::size_t operand = step_.input_count + output;
      const std::optional<GuardedMemory>& source = operands_.originals[input];
      const std::optional<GuardedMemory>& target = operands_.originals[operand];
      if (!source || !target || operands_.planned[operand]->partial_type || !source->can_share_with(*target)) {
        continue;
      }
      if (const std::optional<Fault> fault = replay({.shared = {{operand, input}}})) {
        invalid("it allows output {} in place of input {}, but then gives another result: {}", output, input,
                fault->how);
      }
    }
  }

  /// Prepares the kernel again, as if its inputs were carried state with room to grow along each axis in turn.
  void replay_with_capacity() const {
    // No other Context is running, and the kernel is put back as it was.
    auto& kernel = const_cast<PreparedKernel&>(*step_.kernel);
    const Offer usual = kernel.offer();
    const std::vector<PreparedKernel::Input> requests = kernel.inputs();
    const std::vector<PreparedKernel::Output> results = kernel.outputs();
    for (std::size_t axis = 0;; ++axis) {
      const Offer offer = offer_with_capacity(usual, axis);
      if (offer.inputs == usual.inputs) {
        return;
      }
      try {
        if (prepare_again(kernel, offer) && kernel.inputs() == requests &&
            std::ranges::equal(kernel.outputs(), results, {}, &PreparedKernel::Output::layout,
                               &PreparedKernel::Output::layout)) {
          replay_as_offered();
        }
      } catch (const Error& fault) {
        throw located(fmt::format("with spare capacity on axis {}", axis), fault);
      }
      kernel.prepare_again(usual, [] {});
    }
  }

 private:
  struct Fault {
    std::size_t output;
    std::string how;
  };

  /// Says which output differs from the first run's and how, if one does.
  std::optional<Fault> replay(const Arrangement& arrangement) const {
    const std::vector<Value> outputs = Replay(operands_, arrangement).run();
    for (std::size_t output = 0; output < outputs.size(); ++output) {
      if (auto fault = outputs[output].is_nothing() ? std::nullopt : mismatch(outputs[output], expected_[output])) {
        return Fault{output, *fault};
      }
    }
    return std::nullopt;
  }

  static bool prepare_again(PreparedKernel& kernel, const Offer& offer) {
    return unless_refused(false, [&] { return kernel.prepare_again(offer, [] {}); }).has_value();
  }

  Offer offer_with_capacity(Offer offer, std::size_t axis) const {
    offer.state_outputs = ~std::uint64_t{0};
    for (std::size_t input = 0; input < step_.input_count; ++input) {
      const std::optional<GuardedMemory>& original = operands_.originals[input];
      if (!step_.kernel->inputs()[input].accepts_capacity || !original || !original->can_have_capacity(axis)) {
        continue;
      }
      std::int64_t needed = original->tensor()->shape[axis];
      for (std::size_t output = 0; output < step_.output_count; ++output) {
        const tenon_tensor* present = operands_.given[step_.input_count + output];
        if (step_.kernel->outputs()[output].past == input && std::cmp_less(axis, present->rank)) {
          needed = std::max(needed, present->shape[axis]);
        }
      }
      // No two inputs have the same, so that one's strides will not do for another.
      offer.inputs[input] = {.capacity = {axis, needed + 2 + static_cast<std::int64_t>(input)}, .is_state = true};
    }
    return offer;
  }

  void replay_as_offered() const {
    if (const std::optional<Fault> fault = replay({})) {
      invalid("it gives another output {}: {}", fault->output, fault->how);
    }
    Arrangement in_place;
    for (std::size_t output = 0; output < step_.output_count; ++output) {
      const PreparedKernel::Output& present = step_.kernel->outputs()[output];
      if (present.past && present.capacity &&
          present.capacity == step_.kernel->offer().inputs[*present.past].capacity) {
        in_place.shared[step_.input_count + output] = *present.past;
      }
    }
    if (const std::optional<Fault> fault = in_place.shared.empty() ? std::nullopt : replay(in_place)) {
      invalid("it gives another output {} when it appends in place: {}", fault->output, fault->how);
    }
  }

  const Step& step_;
  Operands operands_;
  std::vector<Value> expected_;
};

}  // namespace

bool has_overwritten_input(const StepEvent& event) {
  return std::ranges::any_of(event.step->kernel->in_place(), [&](const auto& pair) {
    const tenon_tensor* output = event.call->outputs[pair.first];
    const tenon_tensor* input = event.call->inputs[pair.second];
    return output != nullptr && input != nullptr && output->data == input->data && output->buffer == input->buffer &&
           output->offset == input->offset;
  });
}

void audit(const StepEvent& event, bool is_brief) {
  try {
    const Audit replays(event);
    replays.replay_apart(0);
    replays.replay_in_place();
    if (!is_brief) {
      replays.replay_apart(1);
      replays.replay_with_capacity();
    }
  } catch (const Error& fault) {
    throw located("the kernel for " + event.step->node->op, fault);
  }
}

}  // namespace tenon::cli
