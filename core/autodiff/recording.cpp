// Puts calls, copies and runs of Programs on the tape, and says how gradients go back through each.
#include <algorithm>
#include <utility>

#include "core/autodiff/backward_call.hpp"
#include "core/autodiff/chain_rule.hpp"
#include "core/autodiff/differentiate.hpp"
#include "core/autodiff/tape.hpp"
#include "core/eager/deferred/deferred.hpp"
#include "core/ops/gradients/backward.hpp"
#include "tenon/sparse.hpp"

namespace tenon {
namespace {

std::vector<Array> snapshots(std::span<const Array> arrays) {
  std::vector<Array> copies;
  copies.reserve(arrays.size());
  for (const Array& array : arrays) {
    // A trace would take the snapshot of a weight for another weight.
    copies.push_back(!array ? Array() : is_tracing() ? defer_copy(array, array.device()) : snapshot(array));
  }
  return copies;
}

/// An entry that keeps its inputs as they were.
class Reading : public TapeEntry {
 public:
  explicit Reading(std::span<const Array> inputs) : TapeEntry(inputs), inputs_(snapshots(inputs)) {}

 protected:
  /// For a pass that is recorded, they are tracked again.
  std::vector<Array> inputs_for(const BackwardStep& step) const {
    std::vector<Array> inputs = inputs_;
    for (std::size_t position = 0; step.is_recorded && position < inputs.size(); ++position) {
      if (origins()[position].vertex) {
        inputs[position] = tracked_snapshot(inputs[position], origins()[position]);
      }
    }
    return inputs;
  }

 private:
  std::vector<Array> inputs_;
};

class CallEntry final : public Reading {
 public:
  explicit CallEntry(const Call& call)
      : Reading(call.inputs),
        device_(ArrayAccess::device(call.session, call.place)),
        definition_(call.definition),
        attributes_(call.attributes),
        opset_(call.opset) {}

  void keep(std::span<const Output> outputs) {
    for (const Output& output : outputs) {
      const bool holds_result = output.mode == Write::overwrite || output.mode == Write::in_place;
      outputs_.push_back(holds_result ? snapshot(output.array) : Array());
    }
  }

  std::vector<Array> propagate(const BackwardStep& step) const override {
    const std::vector<Array> inputs = inputs_for(step);
    if (!step.is_recorded && gathers_sparse_rows(inputs[0])) {
      return {sum_into_rows(inputs[0].shape(), step.seeds[0], inputs[1]), Array()};
    }
    std::vector<Array> outputs = outputs_;
    for (std::size_t position = 0; step.is_recorded && position < outputs.size(); ++position) {
      if (outputs[position] && carries_gradient(outputs[position].dtype())) {
        outputs[position] = tracked_snapshot(outputs[position], {step.vertex, position});
      }
    }
    return call_backward({device_, definition_, attributes_, opset_, inputs, outputs, step.seeds, step.wanted});
  }

 private:
  bool gathers_sparse_rows(const Array& table) const {
    if (!definition_.domain.empty() || definition_.name != "Gather") {
      return false;
    }
    const std::shared_ptr<VariableState> variable = origins()[0].vertex->variable();
    const std::int64_t axis = attributes_.has("axis") ? attributes_.integer("axis") : 0;
    return variable && variable->storage == StorageKind::row_sparse && Rule::axis(axis, std::ssize(table.shape())) == 0;
  }

  Device device_;  ///< It keeps the runtime, and so the definition, alive.
  const Definition& definition_;
  Attributes attributes_;
  std::int64_t opset_;
  std::vector<Array> outputs_;
};

class CopyEntry final : public TapeEntry {
 public:
  explicit CopyEntry(const Array& source) : TapeEntry({&source, 1}), device_(source.device()) {}

  std::vector<Array> propagate(const BackwardStep& step) const override { return {step.seeds[0].to(device_)}; }

 private:
  Device device_;
};

/// A run keeps none of its inner values, so the way back computes them again.
class RunEntry final : public Reading {
 public:
  RunEntry(Program program, std::span<const Array> inputs) : Reading(inputs), program_(std::move(program)) {}

  std::vector<Array> propagate(const BackwardStep& step) const override {
    std::vector<Array> inputs = inputs_for(step);
    inputs.resize(program_.inputs().size());
    std::vector<std::size_t> sources;
    for (std::size_t position = 0; position < step.wanted.size(); ++position) {
      if (step.wanted[position]) {
        sources.push_back(position);
      }
    }
    std::vector<std::size_t> results;
    for (std::size_t position = 0; position < step.seeds.size(); ++position) {
      if (step.seeds[position]) {
        results.push_back(position);
        inputs.push_back(step.seeds[position]);
      }
    }
    const std::vector<Array> computed = call(backward_program(program_, sources, results), inputs);
    std::vector<Array> gradients(step.wanted.size());
    for (std::size_t index = 0; index < sources.size(); ++index) {
      gradients[sources[index]] = computed[index];
    }
    return gradients;
  }

 private:
  Program program_;
};

bool has_tracked(std::span<const Array> arrays) {
  return std::ranges::any_of(arrays, [](const Array& array) { return array && is_tracked(array); });
}

bool is_written(const Output& output) { return output.array && output.mode != Write::skip; }

/// An entry that no output of floats points to is dropped at once.
void link(std::string maker, std::shared_ptr<const TapeEntry> entry, std::span<const Output> outputs) {
  const auto vertex = std::make_shared<Vertex>(std::move(maker), outputs.size(), std::move(entry));
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (is_written(outputs[position]) && carries_gradient(outputs[position].array.dtype())) {
      track(outputs[position].array, {vertex, position});
    }
  }
}

void refuse_recorded_target(std::string_view writer, const Array& target) {
  if (variable_of(target)) {
    invalid("{} cannot write to a variable ({}) while recording; update it outside the recording", writer,
            target.type_name());
  }
  if (const Origin origin = origin_of(target); origin.vertex && origin.vertex->is_on_tape()) {
    invalid("{} cannot write to a recorded array ({}), which the tape still needs; write to a new array instead",
            writer, target.type_name());
  }
}

/// It has no state: what it records hangs on the arrays.
class TapeRecorder final : public Recorder {
 public:
  bool serve(const Call& call) override {
    bool overwrites_tracked = false;
    for (const Output& output : call.outputs) {
      if (is_written(output) && is_tracked(output.array)) {
        refuse_recorded_target(call.definition.name, output.array);
        overwrites_tracked = true;
      }
    }
    if (has_tracked(call.inputs)) {
      record(call);
      return true;
    }
    if (overwrites_tracked) {
      make_unrecorded(call, call.outputs);
      forget_origins(call.outputs);
    }
    return overwrites_tracked;
  }

  void admit_write(std::span<const Array> inputs, const Array& target) override {
    refuse_recorded_target("a copy or a Program", target);
    if (has_tracked(inputs) && std::ranges::any_of(inputs, [&](const Array& input) { return input.is(target); })) {
      invalid("a Program that is recorded cannot write to one of its inputs ({})", target.type_name());
    }
  }

  void record_copy(const Array& source, const Array& result) override {
    if (result.is(source)) {
      return;
    }
    const Output output{result};
    if (is_tracked(source)) {
      link("a copy", std::make_shared<CopyEntry>(source), {&output, 1});
    } else {
      forget_origins({&output, 1});
    }
  }

  void record_run(const Program& program, std::span<const Array> inputs, std::span<const Output> outputs) override {
    if (has_tracked(inputs)) {
      link("a Program", std::make_shared<RunEntry>(program, inputs), outputs);
    } else {
      forget_origins(outputs);
    }
  }

 private:
  static void make_unrecorded(Call call, std::span<Output> outputs) {
    const Recording paused(false);
    call.outputs = outputs;
    make_call(call);
  }

  static void forget_origins(std::span<const Output> outputs) {
    for (const Output& output : outputs) {
      if (is_written(output) && is_tracked(output.array)) {
        track(output.array, {});
      }
    }
  }

  static void record(const Call& call) {
    for (std::size_t position = 0; position < call.inputs.size(); ++position) {
      const Operand* operand = call.definition.signature.input(position);
      if (operand != nullptr && operand->is_mutated && has_tracked(call.inputs.subspan(position, 1))) {
        invalid("{} writes to its input {}, which is recorded; give it a detached copy", call.definition.name,
                operand->name);
      }
    }
    const auto entry = std::make_shared<CallEntry>(call);
    const std::size_t kept_count = outputs_to_keep(call.definition);
    std::vector<Output> outputs(call.outputs.begin(), call.outputs.end());
    outputs.resize(std::max(outputs.size(), outputs.empty() ? 0 : kept_count));
    for (Output& output : std::span(outputs).first(std::min(kept_count, outputs.size()))) {
      output = output.mode == Write::skip ? Output() : output;
    }
    make_unrecorded(call, outputs);
    for (std::size_t position = 0; position < call.outputs.size(); ++position) {
      if (call.outputs[position].mode != Write::skip) {
        call.outputs[position].array = outputs[position].array;
      }
    }
    entry->keep(outputs);
    link(call.definition.name, entry, outputs);
  }
};

}  // namespace

Recording::Recording(bool is_on) {
  static TapeRecorder recorder;
  previous_ = std::exchange(thread_modes().recorder, is_on ? &recorder : nullptr);
}

Recording::~Recording() { thread_modes().recorder = previous_; }

}  // namespace tenon
