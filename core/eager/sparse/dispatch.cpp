// Picks a sparse form for a call, remembers the choice, and makes the form's dense calls.
#include <algorithm>
#include <list>
#include <optional>
#include <set>

#include "core/eager/deferred/deferred.hpp"
#include "core/eager/locks.hpp"
#include "core/eager/session.hpp"
#include "core/eager/sparse/fallback.hpp"
#include "core/eager/sparse/lowering.hpp"
#include "core/eager/sparse/parts.hpp"
#include "core/eager/sparse/plain_calls.hpp"

namespace tenon {

/// Thread-safe.
class SparseState {
 public:
  struct Choice {
    std::shared_ptr<const Lowering> lowering;  ///< Null for the dense kernel.
    /// The forms that need a kernel which the device lacks.
    std::vector<const SparseForm*> rejected;
  };

  Choice choose(const SparseCall& call, const Session& session) {
    {
      const std::scoped_lock lock(dispatch_mutex());
      if (const auto known = std::ranges::find(choices_, call, &Entry::first); known != choices_.end()) {
        choices_.splice(choices_.begin(), choices_, known);
        return known->second;
      }
    }
    return choose_again(call, session, {});
  }

  Choice choose_again(const SparseCall& call, const Session& session, Choice choice) {
    if (choice.lowering) {
      choice.rejected.insert(choice.rejected.end(), choice.lowering->forms.begin(), choice.lowering->forms.end());
    }
    choice.lowering = lower(call, session, choice.rejected);
    const std::scoped_lock lock(dispatch_mutex());
    choices_.remove_if([&](const Entry& entry) { return entry.first == call; });
    choices_.emplace_front(call, choice);
    choices_.resize(std::min(choices_.size(), most_choices));
    return choice;
  }

  bool is_news(const std::string& warning) {
    const std::scoped_lock lock(dispatch_mutex());
    return warnings_.insert(warning).second;
  }

 private:
  using Entry = std::pair<SparseCall, Choice>;
  static constexpr std::size_t most_choices = 256;

  std::list<Entry> choices_;  ///< The last used first.
  std::set<std::string> warnings_;
};

namespace {

/// Nothing if no form could take the call.
std::optional<SparseCall> describe(const Call& call) {
  const auto is_sparse = [](const Array& input) { return input && input.storage() != StorageKind::dense; };
  if (call.definition.execution == Execution::core || std::ranges::none_of(call.inputs, is_sparse)) {
    return std::nullopt;
  }
  SparseCall described{&call.definition, call.place, call.opset, call.outputs.size(), {}, call.attributes};
  for (const Array& input : call.inputs) {
    const Operand* operand = call.definition.signature.input(described.inputs.size());
    SparseCall::Input& type = described.inputs.emplace_back();
    if (!input) {
      continue;
    }
    const bool is_read = operand != nullptr && operand->is_read_by_rule && !operand->is_mutated;
    if (input.is_sequence() || (is_read && is_sparse(input))) {
      return std::nullopt;
    }
    type = {input.dtype(), input.storage(), input.shape(), is_read ? elements_of(input) : nullptr};
  }
  return described;
}

void check_given_outputs(const Call& call, const Lowering& lowering) {
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    const auto& [array, mode] = call.outputs[position];
    const DType dtype = lowering.graph.type(lowering.outputs[position].values).dtype;
    const Integers& shape = lowering.output_shapes[position];
    if (array && mode != Write::skip && (array.is_sequence() || array.dtype() != dtype || array.shape() != shape)) {
      invalid("operator {}: output {} is {}, but the array given for it is {}", call.definition.name, position,
              ValueType::tensor(dtype, Shape(shape.begin(), shape.end())).to_string(), array.type_name());
    }
  }
}

/// Makes the dense calls of a lowering.
class Replay {
 public:
  Replay(const Call& call, const Lowering& lowering)
      : call_(call), lowering_(lowering), arrays_(lowering.graph.values.size()), is_own_(arrays_.size()) {
    for (std::size_t position = 0; position < call.inputs.size(); ++position) {
      const Components& input = lowering.inputs[position];
      const SparseComponents parts =
          input.is_sparse() ? parts_of(call.inputs[position]) : SparseComponents{call.inputs[position], {}, {}};
      bind(input.values, parts.values, input.is_sparse());
      bind(input.indices, parts.indices, true);
      bind(input.offsets, parts.offsets, true);
    }
  }

  /// False if the device lacks a kernel, in which case no output has been written.
  bool run() {
    if (!std::ranges::all_of(lowering_.graph.nodes, [&](const Node& step) { return run_step(step); })) {
      return false;
    }
    // Every result is taken before any is written, since a given output may be an input too.
    std::vector<Array> results;
    for (std::size_t position = 0; position < call_.outputs.size(); ++position) {
      const bool is_wanted = call_.outputs[position].mode != Write::skip && !is_delivered_;
      results.push_back(is_wanted ? result(position) : Array());
    }
    for (std::size_t position = 0; position < results.size(); ++position) {
      if (results[position]) {
        deliver(results[position], call_.outputs[position]);
      }
    }
    return true;
  }

 private:
  void bind(ValueId value, const Array& array, bool is_own) {
    if (value != no_value) {
      arrays_[value] = array;
      is_own_[value] = is_own;
    }
  }

  Array array(ValueId value) {
    if (value == no_value) {
      return {};
    }
    if (!arrays_[value]) {
      bind(value, constant_array(lowering_.graph.type(value).constant, ArrayAccess::device(call_.session, call_.place)),
           true);
    }
    return arrays_[value];
  }

  /// The last step can write straight to a dense array that the caller gave, and so work in place.
  bool can_deliver(const Node& step) const {
    return &step == &lowering_.graph.nodes.back() && call_.outputs.size() == 1 && step.outputs.size() == 1 &&
           !lowering_.outputs[0].is_sparse() && lowering_.outputs[0].values == step.output() &&
           call_.outputs[0].mode != Write::skip && call_.outputs[0].array &&
           call_.outputs[0].array.storage() == StorageKind::dense;
  }

  bool run_step(const Node& step) {
    std::vector<Array> inputs;
    for (const ValueId input : step.inputs) {
      inputs.push_back(array(input));
      // The fault of an earlier kernel shows here, where it cannot be taken for the lack of one.
      if (inputs.back() && !inputs.back().is_sequence()) {
        inputs.back().shape();
      }
    }
    std::vector<Output> outputs(step.outputs.size());
    is_delivered_ = can_deliver(step);
    if (is_delivered_) {
      Output& output = outputs.front() = call_.outputs.front();
      const bool is_input = std::ranges::any_of(inputs, [&](const Array& input) { return input.is(output.array); });
      output.mode = output.mode == Write::in_place && !is_input ? Write::overwrite : output.mode;
    }
    try {
      call_dense({call_.session, call_.place, *step.definition, step.attributes, inputs, outputs, 0,
                  step.definition->is_stateful ? call_.state : nullptr});
    } catch (const Error& fault) {
      if (fault.status() != Status::unsupported || lowering_.forms.empty()) {
        throw;
      }
      return false;
    }
    for (std::size_t position = 0; position < outputs.size(); ++position) {
      bind(step.outputs[position], outputs[position].array, true);
    }
    return true;
  }

  /// Sparse arrays may share components, but not with an array that the caller can write to.
  Array result(std::size_t position) {
    const Components& output = lowering_.outputs[position];
    if (!output.is_sparse()) {
      return snapshot(array(output.values));
    }
    const auto component = [&](ValueId value) {
      const Array held = array(value);
      return !held || is_own_[value] ? held : snapshot(held);
    };
    return sparse_array(output.storage, lowering_.output_shapes[position],
                        {component(output.values), component(output.indices), component(output.offsets)});
  }

  static void deliver(const Array& result, Output& output) {
    if (!output.array) {
      output.array = result;
    } else if (output.mode == Write::accumulate) {
      Output sum{output.array, Write::in_place};
      call_operator("", "Add", std::array{output.array, result}, {&sum, 1});
    } else {
      assign(output.array, result);
    }
  }

  const Call& call_;
  const Lowering& lowering_;
  std::vector<Array> arrays_;
  /// Whether the caller has no handle on the array.
  std::vector<bool> is_own_;
  bool is_delivered_ = false;
};

}  // namespace

std::shared_ptr<SparseState> make_sparse_state() { return std::make_shared<SparseState>(); }

std::vector<StorageKind> infer_storage(const Call& call) {
  std::vector<StorageKind> storages(call.outputs.size(), StorageKind::dense);
  const std::optional<SparseCall> described = describe(call);
  if (const auto lowering =
          described ? sparse_state(*call.session).choose(*described, *call.session).lowering : nullptr) {
    std::ranges::transform(lowering->outputs, storages.begin(), &Components::storage);
  }
  return storages;
}

void call_sparse(const Call& call) {
  const PlainCalls plain;
  SparseState& state = sparse_state(*call.session);
  if (const std::optional<SparseCall> described = describe(call)) {
    for (SparseState::Choice choice = state.choose(*described, *call.session); choice.lowering;
         choice = state.choose_again(*described, *call.session, choice)) {
      check_given_outputs(call, *choice.lowering);
      if (Replay(call, *choice.lowering).run()) {
        return;
      }
    }
  }
  call_through_dense(call);
  warn_once(*call.session, fallback_warning(call));
}

void warn_once(Session& session, const std::string& warning) {
  if (sparse_state(session).is_news(warning)) {
    session.platform()->host.write_log(LogLevel::warning, warning);
  }
}

}  // namespace tenon
