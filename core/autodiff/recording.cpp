// Puts calls, copies and runs of Programs on the tape, and says how gradients go back through each.
#include <algorithm>
#include <utility>

#include "core/autodiff/call_entry.hpp"
#include "core/autodiff/chain_rule.hpp"
#include "core/autodiff/differentiate.hpp"
#include "core/autodiff/tape.hpp"
#include "core/ops/gradients/backward.hpp"

namespace tenon {
namespace {

class CopyEntry final : public TapeEntry {
 public:
  explicit CopyEntry(const Array& source) : TapeEntry({&source, 1}), device_(source.device()) {}

  std::vector<Array> propagate(const BackwardStep& step) const override { return {step.seeds[0].to(device_)}; }

 private:
  Device device_;
};

/// A run keeps none of its inner values, so the way back computes them again.
class RunEntry final : public TapeEntry {
 public:
  RunEntry(Program program, std::span<const Array> inputs) : TapeEntry(inputs), program_(std::move(program)) {
    std::ranges::transform(inputs, std::back_inserter(inputs_), kept_snapshot);
  }

  std::vector<Array> propagate(const BackwardStep& step) const override {
    std::vector<Array> inputs = inputs_;
    for (std::size_t position = 0; step.is_recorded && position < inputs.size(); ++position) {
      if (origins()[position].vertex) {
        inputs[position] = tracked_snapshot(inputs[position], origins()[position]);
      }
    }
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
  std::vector<Array> inputs_;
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

void refuse_variable(std::string_view writer, const Array& target) {
  if (variable_of(target)) {
    invalid("{} cannot write to a variable ({}) while recording; update it outside the recording", writer,
            target.type_name());
  }
}

/// A call that is not recorded may not write to a recorded array, so its outputs are untracked while it is made.
class UntrackedOutputs {
 public:
  explicit UntrackedOutputs(std::span<const Output> outputs) {
    for (const Output& output : outputs) {
      if (is_written(output) && is_tracked(output.array)) {
        before_.emplace_back(output.array, nullptr);
        before_.back().second.swap(ArrayAccess::state(output.array).tracking);
      }
    }
  }
  UntrackedOutputs(const UntrackedOutputs&) = delete;
  UntrackedOutputs& operator=(const UntrackedOutputs&) = delete;
  /// Unless the call was made, they get their origins back.
  ~UntrackedOutputs() {
    for (auto& [array, tracking] : before_) {
      ArrayAccess::shared_state(array)->tracking = std::move(tracking);
    }
  }

  void commit() { before_.clear(); }

 private:
  std::vector<std::pair<Array, std::shared_ptr<Tracking>>> before_;
};

/// It has no state: what it records hangs on the arrays.
class TapeRecorder final : public Recorder {
 public:
  bool serve(const Call& call) override {
    bool overwrites_tracked = false;
    bool adds_to_tracked = false;
    for (const Output& output : call.outputs) {
      if (is_written(output) && is_tracked(output.array)) {
        refuse_variable(call.definition.name, output.array);
        overwrites_tracked = true;
        adds_to_tracked = adds_to_tracked || output.mode == Write::accumulate;
      }
    }
    if (adds_to_tracked) {
      record_sums(call);
      return true;
    }
    if (has_tracked(call.inputs)) {
      record(call);
      return true;
    }
    if (overwrites_tracked) {
      make_unrecorded(call, call.outputs);
    }
    return overwrites_tracked;
  }

  void admit_write(std::span<const Array> inputs, const Array& target) override {
    refuse_variable("a copy or a Program", target);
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
    UntrackedOutputs untracked(outputs);
    call.outputs = outputs;
    make_call(call);
    untracked.commit();
  }

  /// A sum follows from both its terms, so it is recorded as the call and then an Add.
  static void record_sums(Call call) {
    const std::span<Output> targets = call.outputs;
    std::vector<Output> terms(targets.begin(), targets.end());
    std::ranges::replace_if(terms, [](const Output& output) { return output.mode == Write::accumulate; }, Output());
    call.outputs = terms;
    make_call(call);
    for (std::size_t position = 0; position < targets.size(); ++position) {
      if (Output& target = targets[position]; target.mode == Write::accumulate) {
        Output sum{target.array, Write::in_place};
        call_operator("", "Add", std::array{target.array, terms[position].array}, {&sum, 1});
      } else {
        target.array = terms[position].array;
      }
    }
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
    entry->keep(call.inputs, outputs);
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
