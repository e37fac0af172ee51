// Takes the calls of a thread that defers or traces, and settles what they write.
#include <algorithm>
#include <array>

#include "core/eager/deferred/tracer.hpp"
#include "core/eager/sparse/parts.hpp"
#include "core/eager/sparse/plain_calls.hpp"

namespace tenon {
namespace {

struct Promise {
  ValueType type;
  StorageKind storage = StorageKind::dense;
};

/// The deferred arrays that stand for what `compute` will give.
std::vector<Array> defer(Inputs inputs, std::vector<Promise> promises, const Device& device,
                         DeferredWork::Compute compute) {
  std::vector<DeferredSource> sources;
  for (const Array& input : inputs) {
    sources.push_back(capture(input));
  }
  const auto work = std::make_shared<DeferredWork>(std::move(sources), std::move(compute));
  std::vector<Array> results;
  results.reserve(promises.size());
  for (auto& [type, storage] : promises) {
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

std::vector<Promise> promises_of(const Sketch& sketch, const std::vector<ValueId>& values) {
  std::vector<Promise> promises;
  promises.reserve(values.size());
  for (const ValueId value : values) {
    promises.push_back({sketch.graph().type(value)});
  }
  return promises;
}

/// Infers with what is known. A few operators cannot do without a rank or a value, which is then computed.
template <typename Infer>
std::vector<Promise> infer_or_compute(Inputs inputs, const Infer& infer) {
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

std::vector<Promise> infer_call(const Call& call) {
  Sketch sketch(*call.session);
  std::vector<ValueId> inputs;
  for (const Array& input : call.inputs) {
    inputs.push_back(input ? sketch.add_foreign_value(input_type(call, inputs.size())) : no_value);
  }
  std::vector<Promise> promises = promises_of(sketch, sketch.add_call(call, std::move(inputs)));
  const std::vector<StorageKind> storages = infer_storage(call);
  for (std::size_t position = 0; position < promises.size(); ++position) {
    promises[position].storage = storages[position];
  }
  return promises;
}

/// A call with all that it refers to, to be made later. Its results are its outputs, and then its mutated inputs.
struct KeptCall {
  std::vector<Array> operator()(Inputs given) const {
    std::vector<Array> inputs(given.begin(), given.end());
    for (const std::size_t position : mutated) {
      inputs[position] = frozen_copy(inputs[position]);
    }
    std::vector<Output> written = outputs;
    make_call({session, place, *definition, attributes, inputs, written, opset, nullptr, draw});
    std::vector<Array> results;
    for (const Output& output : written) {
      results.push_back(output.array ? converted(output.array, storages[results.size()]) : Array());
    }
    for (const std::size_t position : mutated) {
      results.push_back(inputs[position]);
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
  std::vector<std::size_t> mutated;
};

/// New arrays for the outputs, and then for the inputs whose positions it adds to `mutated`.
std::vector<Array> deferred_results(const Call& call, std::vector<std::size_t>& mutated) {
  const Device device = ArrayAccess::device(call.session, call.place);
  std::vector<Promise> promises = infer_or_compute(call.inputs, [&] { return infer_call(call); });
  if (call.definition.execution == Execution::contents && promises[0].type.contents) {
    if (const std::optional<Integers> sizes = constants_of(*promises[0].type.contents)) {
      capture(call.inputs.front());  // It refuses an array of a trace.
      const ConstantPtr elements =
          Constant::from_integers(DType::int64, *constants_of(*promises[0].type.shape), *sizes);
      return defer({}, std::move(promises), device,
                   [elements, device](Inputs /*none*/) { return std::vector{constant_array(elements, device)}; });
    }
  }
  KeptCall kept{call.session, call.place, &call.definition, call.attributes, call.opset, call.draw};
  for (const Output& output : call.outputs) {
    kept.storages.push_back(promises[kept.outputs.size()].storage);
    kept.outputs.push_back({{}, output.mode == Write::skip ? Write::skip : Write::overwrite});
  }
  for (std::size_t position = 0; position < call.inputs.size(); ++position) {
    if (is_mutated(call, position)) {
      mutated.push_back(position);
      promises.push_back({input_type(call, position), call.inputs[position].storage()});
    }
  }
  kept.mutated = mutated;
  return defer(call.inputs, std::move(promises), device, std::move(kept));
}

/// A size that depends on data is computed for this. In a trace, sizes that may differ do not fit.
bool fits(const Array& target, const Array& result) {
  const ValueType wanted = known_type(target);
  const ValueType type = known_type(result);
  if (wanted.dtype != type.dtype || wanted.is_sequence != type.is_sequence || wanted.is_sequence) {
    return wanted.dtype == type.dtype && wanted.is_sequence == type.is_sequence;
  }
  if (!is_tracing()) {
    return target.shape() == result.shape();
  }
  const auto is_same = [](const Dim& left, const Dim& right) { return proves(equal(left, right)); };
  return wanted.shape && type.shape && std::ranges::equal(*wanted.shape, *type.shape, is_same);
}

void admit_writes(std::span<const Output> outputs) {
  for (const auto& [array, mode] : outputs) {
    if (!array || mode == Write::skip) {
      continue;
    }
    if (const Tracer* tracer = Tracer::current()) {
      tracer->admit_write(array);
    } else if (const std::optional<Provenance> provenance = provenance_of(array);
               provenance && provenance->is_traced()) {
      refuse_traced(provenance->type);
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
  const bool is_ready = provenance_of(result) && result.storage() == output.array.storage();
  return is_ready ? result : defer_conversion(result, output.array.storage());
}

/// It writes nothing unless every given output fits.
void deliver(std::string_view heading, std::vector<Array> results, std::span<Output> outputs) {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const Output& output = outputs[position];
    if (!output.array || output.mode == Write::skip) {
      continue;
    }
    if (!fits(output.array, results[position])) {
      invalid("{}: output {} must be {}, got {}", heading, position, results[position].type_name(),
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

}  // namespace

void defer_call(const Call& call) {
  const std::string heading = "operator " + call.definition.name;
  admit_writes(call.outputs);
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
  std::vector<std::size_t> mutated;
  const std::vector<Array> results = deferred_results(call, mutated);
  deliver(heading, results, call.outputs);
  for (std::size_t index = 0; index < mutated.size(); ++index) {
    overwrite(call.inputs[mutated[index]], results[call.outputs.size() + index]);
  }
}

void defer_run(const Program& program, std::span<const Array> inputs, std::span<Output> outputs, const Device& device) {
  if (outputs.size() > program.outputs().size()) {
    invalid("the model has {} outputs, but was given {}", program.outputs().size(), outputs.size());
  }
  admit_writes(outputs);
  if (Tracer* tracer = Tracer::current()) {
    deliver("the model", tracer->add_run(program, inputs, device), outputs);
    return;
  }
  std::vector<Promise> promises = infer_or_compute(inputs, [&] {
    Sketch sketch(*ArrayAccess::session(device));
    std::vector<ValueId> given;
    for (const Array& input : inputs) {
      ValueType type = input ? known_type(input) : ValueType();
      type.constant = nullptr;  // The model may write to it.
      given.push_back(input ? sketch.add_foreign_value(std::move(type)) : no_value);
    }
    return promises_of(sketch, sketch.add_run(program, given));
  });
  const auto run = [program, device](Inputs given) { return call(program, given, {.device = device}); };
  deliver("the model", defer(inputs, std::move(promises), device, run), outputs);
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
  admit_writes({&output, 1});
  const Array copy = defer_copy(source, target.device());
  if (!fits(target, copy)) {
    invalid("cannot assign {} to {}: the types and the shapes must match", copy.type_name(), target.type_name());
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
