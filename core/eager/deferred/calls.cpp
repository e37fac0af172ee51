// Takes the calls of a thread that defers or traces, and settles what they write.
#include <algorithm>
#include <array>

#include "core/eager/deferred/tracer.hpp"
#include "core/eager/sparse/parts.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "core/execute/handles.hpp"

namespace tenon {
namespace {

struct OutputSpec {
  ValueType type;
  StorageKind storage = StorageKind::dense;
};

/// The deferred arrays that stand for what `compute` will give.
std::vector<Array> defer(Inputs inputs, std::vector<OutputSpec> specs, const Device& device,
                         DeferredWork::Compute compute) {
  std::vector<DeferredSource> sources;
  for (const Array& input : inputs) {
    sources.push_back(capture(input));
  }
  const auto work = std::make_shared<DeferredWork>(std::move(sources), std::move(compute));
  std::vector<Array> results;
  results.reserve(specs.size());
  for (auto& [type, storage] : specs) {
    results.push_back(deferred_array({std::move(type), {{}, work, results.size()}}, storage, device));
  }
  return results;
}

ValueType without_elements(ValueType type) {
  type.contents.reset();
  type.constant = nullptr;
  return type;
}

bool is_mutated(const Call& call, std::size_t input) {
  const Operand* operand = call.definition.signature.input(input);
  return call.inputs[input] && operand != nullptr && operand->is_mutated;
}

ValueType input_type(const Call& call, std::size_t position) {
  const Array& input = call.inputs[position];
  ValueType type = known_type(input);
  if (is_mutated(call, position)) {
    return without_elements(std::move(type));
  }
  const Operand* operand = call.definition.signature.input(position);
  const bool is_read = operand != nullptr && operand->is_read_by_rule && type.is_tensor();
  return is_read && !is_deferred(input) ? ValueType::of(elements_of(input)) : type;
}

std::vector<OutputSpec> output_specs(const TraceGraph& traced, const std::vector<ValueId>& values) {
  std::vector<OutputSpec> specs;
  specs.reserve(values.size());
  for (const ValueId value : values) {
    specs.push_back({traced.graph().type(value)});
  }
  return specs;
}

/// Infers with what is known. A few operators cannot do without a rank or a value, which is then computed.
template <typename Infer>
auto infer_or_compute(Inputs inputs, const Infer& infer) {
  try {
    return infer();
  } catch (const Error& fault) {
    if (fault.status() != Status::unsupported) {
      throw;
    }
  }
  for (const Array& input : inputs) {
    if (input) {
      materialise(input);
    }
  }
  return infer();
}

/// A call or a run of a Program, once it has been inferred.
struct InferredCall {
  std::vector<OutputSpec> outputs;
  /// The positions of the inputs that it writes to.
  std::vector<std::size_t> mutated;
  DeferredWork::Compute compute;
};

/// A call with all that it refers to, to be made later.
struct KeptCall {
  std::vector<Array> operator()(Inputs inputs) const {
    std::vector<Output> written = outputs;
    make_call({session, place, *definition, attributes, inputs, written, opset, nullptr, draw});
    std::vector<Array> results;
    results.reserve(written.size());
    for (const Output& output : written) {
      results.push_back(output.array ? converted(output.array, storages[results.size()]) : Array());
    }
    return results;
  }

  std::shared_ptr<Session> session;
  const Backend* place = nullptr;
  const Definition* definition = nullptr;
  Attributes attributes;
  std::int64_t opset = 0;
  std::optional<std::uint64_t> draw;
  std::vector<Output> outputs;  ///< With no arrays.
  std::vector<StorageKind> storages;
};

InferredCall infer_deferred_call(const Call& call) {
  TraceGraph traced(*call.session);
  InferredCall inferred;
  std::vector<ValueId> inputs;
  for (const Array& input : call.inputs) {
    if (is_mutated(call, inputs.size())) {
      inferred.mutated.push_back(inputs.size());
    }
    inputs.push_back(input ? traced.add_foreign_value(input_type(call, inputs.size())) : no_value);
  }
  inferred.outputs = output_specs(traced, traced.add_call(call, std::move(inputs)));

  KeptCall kept{call.session, call.place, &call.definition, call.attributes, call.opset, call.draw};
  kept.storages = infer_storage(call);
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    inferred.outputs[position].storage = kept.storages[position];
    kept.outputs.push_back({{}, call.outputs[position].mode == Write::skip ? Write::skip : Write::overwrite});
  }
  if (traced.is_random() && !kept.draw) {
    kept.draw = next_draw(*call.session, call.place);
  }
  inferred.compute = std::move(kept);
  return inferred;
}

InferredCall infer_deferred_run(const Program& program, Inputs inputs, const Device& device) {
  const Model& model = *RuntimeAccess::model(program);
  TraceGraph traced(*ArrayAccess::session(device));
  InferredCall inferred;
  std::vector<ValueId> given;
  for (const Array& input : inputs) {
    ValueType type = input ? known_type(input) : ValueType();
    if (input && model.compiled({})->main->is_mutated(model.source().inputs.at(given.size()))) {
      inferred.mutated.push_back(given.size());
      type = without_elements(std::move(type));
    }
    given.push_back(input ? traced.add_foreign_value(std::move(type)) : no_value);
  }
  inferred.outputs = output_specs(traced, traced.add_run(program, given));
  inferred.compute = [program, device,
                      draw = next_draw(*ArrayAccess::session(device), ArrayAccess::place(device))](Inputs arrays) {
    const PlainCalls plain;
    thread_modes().draw = draw;
    return call(program, arrays, {.device = device});
  };
  return inferred;
}

/// The result of Shape or Size, if it follows from no work. Otherwise no array.
Array known_sizes(const Call& call, const InferredCall& inferred) {
  if (call.definition.execution != Execution::contents) {
    return {};
  }
  const ValueType& type = inferred.outputs.front().type;
  const std::optional<Integers> sizes = type.contents ? constants_of(*type.contents) : std::nullopt;
  if (!sizes) {
    return {};
  }
  const Device device = ArrayAccess::device(call.session, call.place);
  const ConstantPtr elements = Constant::from_integers(type.dtype, *constants_of(*type.shape), *sizes);
  const auto give = [elements, device](Inputs /*none*/) { return std::vector{constant_array(elements, device)}; };
  return defer({}, inferred.outputs, device, give).front();
}

/// A size that depends on data is computed for this. In a trace, sizes that may differ do not fit.
bool fits(const Array& target, const Array& result) {
  const ValueType wanted = known_type(target);
  const ValueType type = known_type(result);
  if (wanted.dtype != type.dtype || !wanted.is_tensor() || !type.is_tensor()) {
    return false;
  }
  if (!is_tracing()) {
    return target.shape() == result.shape();
  }
  const auto is_same = [](const Dim& left, const Dim& right) { return proves(equal(left, right)); };
  return wanted.shape && type.shape && std::ranges::equal(*wanted.shape, *type.shape, is_same);
}

void refuse_if_traced(const Array& array) {
  if (const std::optional<Provenance> known = array ? provenance_of(array) : std::nullopt;
      known && known->is_traced()) {
    refuse_traced(known->type);
  }
}

void admit_operands(Inputs inputs, std::span<const Output> outputs) {
  const Tracer* tracer = Tracer::current();
  if (tracer == nullptr) {
    std::ranges::for_each(inputs, refuse_if_traced);
  }
  for (const auto& [array, mode] : outputs) {
    if (array && mode != Write::skip) {
      tracer != nullptr ? tracer->admit_write(array) : refuse_if_traced(array);
    }
  }
}

/// A deferred array with what a given output is to hold.
Array new_contents(const Output& output, Array result) {
  if (output.mode == Write::accumulate) {
    const ArrayState& state = ArrayAccess::state(output.array);
    Output sum;
    defer_call({state.session,
                state.place,
                *operators_of(*state.session).find("", "Add"),
                {},
                std::array{output.array, result},
                {&sum, 1}});
    result = sum.array;
  }
  // Checking a size that depends on data has computed it.
  const bool is_ready = provenance_of(result) && result.storage() == output.array.storage();
  result = is_ready ? result : defer_conversion(result, output.array.storage());
  if (is_tracing()) {
    return result;
  }
  DeferredSource written{.work = DeferredWork::write(capture(output.array), capture(result))};
  return deferred_array({known_type(result), std::move(written)}, result.storage(), result.device());
}

/// It writes nothing unless every given output fits.
void deliver(std::string_view heading, std::vector<Array> results, std::span<Output> outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Output& output = outputs[position];
    if (!output.array || output.mode == Write::skip) {
      continue;
    }
    if (!fits(output.array, results[position])) {
      invalid("{}: output {} is {}, but the array given for it is {}", heading, position, results[position].type_name(),
              output.array.type_name());
    }
    results[position] = new_contents(output, results[position]);
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    auto& [array, mode] = outputs[position];
    if (mode != Write::skip && array) {
      overwrite(array, results[position]);
    } else if (mode != Write::skip) {
      array = results[position];
    }
  }
}

void deliver(std::string_view heading, InferredCall inferred, Inputs inputs, std::span<Output> outputs,
             const Device& device) {
  // The work writes to copies, which are its last results.
  for (const std::size_t position : inferred.mutated) {
    inferred.outputs.push_back({without_elements(known_type(inputs[position])), inputs[position].storage()});
  }
  auto on_copies = [mutated = inferred.mutated, compute = std::move(inferred.compute)](Inputs given) {
    std::vector<Array> arrays(given.begin(), given.end());
    for (const std::size_t position : mutated) {
      arrays[position] = snapshot_over(arrays[position], arrays[position]);
    }
    std::vector<Array> results = compute(arrays);
    for (const std::size_t position : mutated) {
      results.push_back(arrays[position]);
    }
    return results;
  };
  const std::vector<Array> results = defer(inputs, std::move(inferred.outputs), device, std::move(on_copies));
  deliver(heading, results, outputs);
  for (std::size_t index = 0; index < inferred.mutated.size(); ++index) {
    const Array& target = inputs[inferred.mutated[index]];
    overwrite(target, new_contents({target}, results[outputs.size() + index]));
  }
}

}  // namespace

void defer_call(const Call& call) {
  const std::string heading = "operator " + call.definition.name;
  admit_operands(call.inputs, call.outputs);
  if (Tracer* tracer = Tracer::current()) {
    deliver(heading, tracer->add_call(call), call.outputs);
    return;
  }
  // The calls of one state run in the order in which they are made, and a later one may not be deferred.
  if (call.definition.is_stateful && call.state) {
    const PlainCalls plain;
    make_call(call);
    return;
  }
  InferredCall inferred = infer_or_compute(call.inputs, [&] { return infer_deferred_call(call); });
  if (const Array sizes = known_sizes(call, inferred)) {
    deliver(heading, {sizes}, call.outputs);
  } else {
    deliver(heading, std::move(inferred), call.inputs, call.outputs, ArrayAccess::device(call.session, call.place));
  }
}

void defer_run(const Program& program, std::span<const Array> inputs, std::span<Output> outputs, const Device& device) {
  constexpr std::string_view heading = "the Program";
  admit_operands(inputs, outputs);
  if (Tracer* tracer = Tracer::current()) {
    deliver(heading, tracer->add_run(program, inputs, device), outputs);
  } else {
    deliver(heading, infer_or_compute(inputs, [&] { return infer_deferred_run(program, inputs, device); }), inputs,
            outputs, device);
  }
}

Array defer_copy(const Array& source, const Device& device) {
  if (Tracer* tracer = Tracer::current()) {
    return tracer->add_copy(source, device);
  }
  const auto copy = [device](Inputs given) { return std::vector{given[0].to(device)}; };
  return defer({source}, {{known_type(source), source.storage()}}, device, copy).front();
}

void defer_assign(const Array& target, const Array& source) {
  const Output output{target};
  admit_operands({}, {&output, 1});
  const Array copy = defer_copy(source, target.device());
  if (!fits(target, copy)) {
    invalid("assign needs two tensors of one type and shape, but the target is {} and the source {}",
            target.type_name(), copy.type_name());
  }
  overwrite(target, new_contents(output, copy));
}

Array defer_conversion(const Array& source, StorageKind storage) {
  if (Tracer* tracer = Tracer::current()) {
    return tracer->add_copy(source, source.device());
  }
  if (storage != StorageKind::dense) {
    require_storable(storage, source.dtype(), source.shape());
  }
  const auto convert = [storage](Inputs given) { return std::vector{converted(given[0], storage)}; };
  return defer({source}, {{without_elements(known_type(source)), storage}}, source.device(), convert).front();
}

Array defer_work(Inputs inputs, const Integers& shape, StorageKind storage, std::function<Array(Inputs)> compute) {
  const ValueType type = ValueType::tensor(inputs[0].dtype(), Shape(shape.begin(), shape.end()));
  return defer(inputs, {{type, storage}}, inputs[0].device(),
               [compute = std::move(compute)](Inputs given) { return std::vector{compute(given)}; })
      .front();
}

}  // namespace tenon
