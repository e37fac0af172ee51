#include "core/eager/deferred/tracer.hpp"

#include <algorithm>

#include "core/eager/deferred/extraction.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "core/execute/handles.hpp"
#include "core/graph/limit_checks.hpp"
#include "core/observe/watch.hpp"

namespace tenon {

void Tracer::require_runtime(const Device& device) const {
  if (ArrayAccess::session(device) != ArrayAccess::session(device_)) {
    invalid("a trace cannot use the arrays or the devices of another runtime than its own");
  }
}

void Tracer::require_unused(const std::string& name) const {
  if (name.empty()) {
    invalid("a name in a trace cannot be empty");
  }
  if (names_.contains(name)) {
    invalid("the trace already has a value named \"{}\"", name);
  }
}

std::string Tracer::node_name(std::string_view op) const {
  const std::string scope = thread_watch() ? thread_watch()->scope : std::string();
  return fmt::format("{}{}{}_{}", scope, scope.empty() ? "" : "/", op, traced_.graph().nodes.size());
}

Array Tracer::add_input(std::string name, DType dtype, const std::vector<TraceSize>& shape) {
  require_unused(name);
  if (dtype == DType::none) {
    invalid("input \"{}\" has no element type", name);
  }
  check_rank(shape.size(), config_of(*ArrayAccess::session(device_)).limits);
  DeclaredType declared{dtype, std::vector<DeclaredSize>()};
  Shape sizes;
  for (const TraceSize& size : shape) {
    if (const detail::HeldSize& held = detail::held(size); !held.name) {
      if (held.number < 0 || held.number > largest_size) {
        invalid("input \"{}\" cannot have a size of {}; a size that varies has a name", name, held.number);
      }
      declared.shape->push_back({.number = held.number});
      sizes.emplace_back(held.number);
      continue;
    }
    const std::string& label = *detail::held(size).name;
    // In a file, these stand for sizes that need not be equal.
    if (label.empty() || label == "?" || label == "-1") {
      invalid("input \"{}\" cannot have a size named \"{}\"", name, label);
    }
    if (!sizes_.contains(label)) {
      sizes_.emplace(label, traced_.add_size(label));
    }
    declared.shape->push_back({.label = label});
    sizes.push_back(sizes_.at(label));
  }
  const ValueId input = traced_.add_value(ValueType::tensor(dtype, std::move(sizes)));
  inputs_.emplace_back(input, std::move(declared));
  names_.emplace(std::move(name), input);
  return arrays_of({input}, device_).front();
}

void Tracer::name(std::string name, const Array& array) {
  require_unused(name);
  ArrayAccess::state(array);
  const ValueId value = value_of(array);
  for (const auto& [earlier, named] : names_) {
    if (named == value) {
      invalid("the array cannot be named \"{}\", as it is named \"{}\" already", name, earlier);
    }
  }
  names_.emplace(std::move(name), value);
}

ValueId Tracer::add_weight(const Array& array) {
  if (known_type(array).is_optional) {
    unsupported("an optional cannot be a weight of a trace; make it inside the trace, with the operator Optional");
  }
  if (!array.is_sequence()) {
    return traced_.add_value(ValueType::of(elements_of(array)));
  }
  const PlainCalls plain;
  const Value sequence = array.value();
  Node node{.op = sequence.sequence().empty() ? "SequenceEmpty" : "SequenceConstruct"};
  for (const Tensor& member : sequence.sequence()) {
    node.inputs.push_back(
        traced_.add_value(ValueType::of(Constant::copy_of(member.dtype(), member.shape(), member.data()))));
  }
  if (node.inputs.empty()) {
    node.attributes.set("dtype", static_cast<std::int64_t>(array.dtype()));
  }
  node.name = node_name(node.op);
  return traced_.add_node(std::move(node), 1).front();
}

ValueId Tracer::value_of(const Array& array) {
  if (!array) {
    return no_value;
  }
  require_runtime(array.device());
  if (const std::optional<Provenance> provenance = provenance_of(array); provenance && provenance->is_traced()) {
    if (!owns(*provenance)) {
      invalid("this {} belongs to another trace", provenance->type.to_string());
    }
    return provenance->traced;
  }
  const std::weak_ptr<ArrayState> key = ArrayAccess::shared_state(array);
  const auto known = weights_.find(key);
  return known != weights_.end() ? known->second : weights_.emplace(key, add_weight(array)).first->second;
}

std::vector<ValueId> Tracer::values_of(Inputs arrays) {
  std::vector<ValueId> values;
  for (const Array& array : arrays) {
    values.push_back(value_of(array));
  }
  return values;
}

std::vector<Array> Tracer::arrays_of(const std::vector<ValueId>& values, const Device& device) const {
  std::vector<Array> arrays;
  arrays.reserve(values.size());
  for (const ValueId value : values) {
    arrays.push_back(deferred_array({.type = traced_.graph().type(value), .tracer = weak_from_this(), .traced = value},
                                    StorageKind::dense, device));
  }
  return arrays;
}

void Tracer::admit_write(const Array& target) const {
  const std::optional<Provenance> provenance = provenance_of(target);
  if (!provenance || !owns(*provenance)) {
    invalid("a trace cannot write to an array from outside it, such as this {}; write to its Identity instead",
            target.type_name());
  }
}

std::vector<Array> Tracer::add_call(const Call& call) {
  const Device device = ArrayAccess::device(call.session, call.place);
  require_runtime(device);
  const bool keeps_state = call.definition.is_stateful && call.state;
  if (keeps_state && states_.contains(call.state)) {
    invalid("operator {}: two calls in a trace cannot share an OperatorState, as each node of a Program has its own",
            call.definition.name);
  }
  const std::vector<ValueId> results = traced_.add_call(call, values_of(call.inputs), node_name(call.definition.name));
  if (keeps_state) {
    states_.insert(call.state);
  }
  return arrays_of(results, device);
}

std::vector<Array> Tracer::add_run(const Program& program, Inputs inputs, const Device& device) {
  require_runtime(device);
  const std::vector<ValueId> given = values_of(inputs);
  return arrays_of(traced_.add_run(program, given, node_name("Program") + "/"), device);
}

ValueId Tracer::add_identity(ValueId value) {
  return traced_.add_node({.name = node_name("Identity"), .op = "Identity", .inputs = {value}}, 1).front();
}

Array Tracer::add_copy(const Array& source, const Device& device) {
  require_runtime(device);
  return arrays_of({add_identity(value_of(source))}, device).front();
}

Program Tracer::compile(const std::vector<std::pair<std::string, Array>>& outputs) {
  if (outputs.empty()) {
    invalid("a trace must have an output");
  }
  Boundaries ends{inputs_, {}, names_};
  for (const auto& [name, array] : outputs) {
    if (!array) {
      invalid("output \"{}\" is no array", name);
    }
    ValueId value = value_of(array);
    const auto is_taken = [&](ValueId other) { return std::ranges::find(ends.outputs, other) != ends.outputs.end(); };
    if (const auto known = ends.names.find(name); known == ends.names.end()) {
      require_unused(name);
      const bool has_name = std::ranges::any_of(ends.names, [&](const auto& entry) { return entry.second == value; });
      value = has_name || traced_.graph().type(value).constant ? add_identity(value) : value;
      ends.names.emplace(name, value);
    } else if (known->second != value || is_taken(value)) {
      invalid("the trace already has a value named \"{}\"", name);
    }
    ends.outputs.push_back(value);
  }
  const std::shared_ptr<Session>& session = ArrayAccess::session(device_);
  const PlainCalls plain;
  return RuntimeAccess::load(runtime_of(session), extract_model(traced_.graph(), ends, operators_of(*session)));
}

}  // namespace tenon
