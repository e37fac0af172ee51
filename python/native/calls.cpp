// Eager calls, with their gradients, sparse storage, traces and modes.
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>
#include <variant>

#include "core/autodiff/tape.hpp"
#include "core/eager/call.hpp"
#include "core/eager/deferred/value.hpp"
#include "core/eager/session.hpp"
#include "core/os/clock.hpp"
#include "python/native/plain_calls.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/arithmetic.hpp"
#include "tenon/cancellation.hpp"
#include "tenon/device_memory.hpp"
#include "tenon/gradients.hpp"
#include "tenon/monitor.hpp"
#include "tenon/sparse.hpp"
#include "tenon/trace.hpp"

namespace tenon::python {
namespace {

using Arrays = std::vector<Array>;
using GivenAttributes = std::map<std::string, detail::HeldAttribute>;

NamedAttributes named(const GivenAttributes& given) {
  NamedAttributes attributes;
  for (const auto& [name, held] : given) {
    attributes.emplace(name, std::visit([](const auto& value) { return AttributeValue(value); }, held));
  }
  return attributes;
}

/// The signature as text; each input's name, type variable, element types as bits, and whether it is a sequence;
/// whether the last input is variadic; and the names of the attributes.
nb::tuple describe_operator(const Device& device, const std::string& op, std::int64_t version) {
  const Definition& definition = ArrayAccess::session(device)->operator_names().find(op, version);
  const std::vector<Operand>& operands = definition.signature.inputs;
  nb::list inputs;
  for (const Operand& operand : operands) {
    const bool is_sequence = operand.holds == Operand::Holds::sequence;
    inputs.append(nb::make_tuple(operand.name, operand.variable, operand.types.bits, is_sequence));
  }
  nb::list attributes;
  for (const AttributeSchema& attribute : definition.attributes) {
    attributes.append(attribute.name);
  }
  return nb::make_tuple(definition.signature.text, inputs, !operands.empty() && operands.back().is_variadic,
                        attributes);
}

Arrays call_new(const std::string& op, const Arrays& inputs, const GivenAttributes& attributes,
                const CallOptions& options, std::size_t count) {
  return call_for(count, op, inputs, named(attributes), options);
}

/// For a traced tensor: its sizes, with nothing for those that are symbolic. Nothing at all for any other.
std::optional<std::vector<std::optional<std::int64_t>>> traced_sizes(const Array& array) {
  const std::optional<Provenance> provenance = provenance_of(array);
  if (!provenance || !provenance->is_traced() || !provenance->type.shape || provenance->type.is_sequence) {
    return std::nullopt;
  }
  std::vector<std::optional<std::int64_t>> sizes;
  for (const Dim& size : *provenance->type.shape) {
    sizes.push_back(size.is_constant() ? std::optional(size.constant()) : std::nullopt);
  }
  return sizes;
}

void call_writing(const std::string& op, const Arrays& inputs, const GivenAttributes& attributes,
                  const CallOptions& options, const Arrays& targets, bool accumulates) {
  std::vector<Output> outputs;
  for (const Array& target : targets) {
    const bool is_input = std::ranges::any_of(inputs, [&](const Array& input) { return input.is(target); });
    const Write mode = accumulates ? Write::accumulate : is_input ? Write::in_place : Write::overwrite;
    outputs.push_back({target, target ? mode : Write::skip});
  }
  call_into(outputs, op, inputs, named(attributes), options);
}

/// A function of an array that may wait for it.
template <auto function>
auto waiting(const Array& array) {
  std::remove_cvref_t<std::invoke_result_t<decltype(function), const Array&>> result;
  interruptibly([&] { result = std::invoke(function, array); });
  return result;
}

void bind_arrays(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def_static("of", [](const Runtime& runtime, const std::string& name) { return Device(runtime, name); })
      .def("name", &Device::name)
      .def("runtime", &Device::runtime)
      .def("seed", [](const Device& device, std::uint64_t number) { seed(number, device); });
  nb::enum_<StorageKind>(module, "Storage")
      .value("dense", StorageKind::dense)
      .value("csr", StorageKind::csr)
      .value("row_sparse", StorageKind::row_sparse);

  module.def("copy_in", [](const Value& value, const Device& device) { return Array(value, device); }, WithoutGil());
  module.def("borrow", Array::borrow, WithoutGil());
  module.def("full", Array::full, WithoutGil());
  module.def("dtype", [](const Array& array) { return array.dtype(); });
  module.def("device", [](const Array& array) { return array.device(); });
  module.def("storage", [](const Array& array) { return array.storage(); });
  module.def("is_viewable", [](const Array& array) {
    return array.storage() == StorageKind::dense && array.dtype() != DType::string && array.device().name() == "cpu";
  });
  module.def("is_same", [](const Array& left, const Array& right) { return left.is(right); });
  module.def("is_sequence", [](const Array& array) { return array.is_sequence(); });
  module.def("type_name", [](const Array& array) { return array.type_name(); }, WithoutGil());
  module.def("is_ready", [](const Array& array) { return array.is_ready(); }, WithoutGil());
  module.def("is_deferred", is_deferred);
  module.def("shape", waiting<&Array::shape>);
  module.def("has_rank", [](const Array& array) { return !is_deferred(array) || deferred_type(array).shape; });
  module.def("traced_sizes", traced_sizes);
  module.def("value", waiting<&Array::value>);
  module.def("read", waiting<&Array::read>);
  module.def("view", waiting<&Array::view>);
  module.def("wait", [](const Array& array) { interruptibly([&] { array.wait(); }); });
  module.def("to", [](const Array& array, const Device& device) { return array.to(device); }, WithoutGil());
  module.def("assign", assign, WithoutGil());

  module.def("csr", csr_array, WithoutGil());
  module.def("row_sparse", row_sparse_array, WithoutGil());
  module.def("sum_into_rows", sum_into_rows, WithoutGil());
  module.def("zeros", zeros, WithoutGil());
  module.def("to_storage", to_storage, WithoutGil());
  module.def(
      "components",
      [](const Array& array) {
        const SparseComponents parts = components(array);
        return Arrays{parts.values, parts.indices, parts.offsets};
      },
      WithoutGil());
}

void bind_operators(nb::module_& module) {
  nb::class_<OperatorState>(module, "OperatorState", "What a stateful operator keeps from call to call.")
      .def(nb::init<>());
  nb::class_<CallOptions>(module, "CallOptions")
      .def(nb::init<std::optional<Device>, std::optional<OperatorState>, std::int64_t>(), nb::arg("device").none(),
           nb::arg("state").none(), nb::arg("version"));
  module.attr("latest_opset") = latest_opset;
  module.def("describe_operator", describe_operator);
  module.def("call", call_new, WithoutGil());
  bind_plain_calls(module);
  module.def("call_into", call_writing, WithoutGil());
  module.def("call_program", [](const Program& program, const Arrays& inputs, const CallOptions& options) {
    Arrays outputs;
    interruptibly([&] { outputs = call(program, inputs, options); });
    return outputs;
  });
}

void bind_gradients(nb::module_& module) {
  nb::enum_<GradientMode>(module, "GradientMode")
      .value("none", GradientMode::none)
      .value("write", GradientMode::write)
      .value("accumulate", GradientMode::accumulate);
  module.def("require_gradient", require_gradient, WithoutGil());
  module.def("gradient_mode", gradient_mode);
  module.def("has_sparse_gradient", [](const Array& array) {
    const std::shared_ptr<VariableState> variable = variable_of(array);
    return variable != nullptr && variable->storage != StorageKind::dense;
  });
  module.def("is_tracked", is_tracked);
  module.def("is_recording", [] { return thread_modes().recorder != nullptr; });
  module.def("gradient", gradient, WithoutGil());
  module.def("clear_gradient", clear_gradient, WithoutGil());
  module.def("detach", detach, WithoutGil());
  module.def(
      "backward",
      [](const Arrays& results, const Arrays& seeds, bool retains_tape, bool is_recorded) {
        backward(Inputs(results), Inputs(seeds), {retains_tape, is_recorded});
      },
      WithoutGil());
  module.def(
      "gradients",
      [](const Arrays& results, const Arrays& sources, const Arrays& seeds, bool retains_tape, bool is_recorded) {
        return gradients(results, sources, seeds, {retains_tape, is_recorded});
      },
      WithoutGil());
}

/// One of the runtime's objects that hold for a thread while they live, for a `with` block to end.
class Mode {
 public:
  template <typename Held, typename... Arguments>
  static Mode begin(const Arguments&... arguments) {
    Mode mode;
    mode.held_ = new std::shared_ptr<void>(std::make_shared<Held>(arguments...));
    mode.type_ = &typeid(Held);
    return mode;
  }

  /// Null once it has ended.
  template <typename Held>
  Held* find() const {
    return held_ != nullptr && *type_ == typeid(Held) ? static_cast<Held*>(held_->get()) : nullptr;
  }

  template <typename Held>
  Held& get() const {
    require_own_thread();
    if (find<Held>() == nullptr) {
      invalid("its `with` block has ended");
    }
    return *find<Held>();
  }

  void end() {
    require_own_thread();
    const std::shared_ptr<void>* held = std::exchange(held_, nullptr);
    const Unlocked unlocked;
    delete held;
  }

 private:
  void require_own_thread() const {
    if (std::this_thread::get_id() != thread_) {
      invalid("a `with` block of Tenon belongs to the thread that began it");
    }
  }

  /// Only `end` frees it: the garbage collector might do so on another thread.
  std::shared_ptr<void>* held_ = nullptr;
  const std::type_info* type_ = nullptr;
  std::thread::id thread_ = std::this_thread::get_id();
};

/// A monitor that keeps its events, so that no worker has to call Python.
struct EventLog {
  std::shared_ptr<std::vector<NodeEvent>> events = std::make_shared<std::vector<NodeEvent>>();
  std::optional<Monitor> monitor{std::in_place, [kept = events](const NodeEvent& event) { kept->push_back(event); }};
};

nb::list take_events(const Mode& mode) {
  auto& log = mode.get<EventLog>();
  {
    const Unlocked unlocked;
    log.monitor.reset();
  }
  nb::list rows;
  for (const NodeEvent& event : *log.events) {
    rows.append(nb::make_tuple(event.op, event.backend, event.nodes, event.scope, event.inputs, event.outputs));
  }
  return rows;
}

nb::list profile_entries(const Mode& mode, bool is_by_scope) {
  const auto& profile = mode.get<Profile>();
  std::vector<ProfileEntry> entries;
  {
    const Unlocked unlocked;
    entries = is_by_scope ? profile.by_scope() : profile.by_node();
  }
  nb::list rows;
  for (const ProfileEntry& entry : entries) {
    rows.append(
        nb::make_tuple(entry.scope, entry.node, entry.op, entry.backend, entry.runs, entry.seconds, entry.bytes));
  }
  return rows;
}

Mode begin_cancellation(double seconds) {
  const std::chrono::duration<double> limit(seconds);
  return limit < Clock::duration::max() / 2
             ? Mode::begin<Cancellation>(std::chrono::duration_cast<Clock::duration>(limit))
             : Mode::begin<Cancellation>();
}

using NumberOrName = std::variant<std::int64_t, std::string>;

Array trace_input(const Mode& mode, const std::string& name, DType dtype, const std::vector<NumberOrName>& sizes) {
  std::vector<TraceSize> shape;
  shape.reserve(sizes.size());
  for (const NumberOrName& size : sizes) {
    shape.push_back(std::visit([](const auto& held) { return TraceSize(held); }, size));
  }
  return mode.get<Trace>().input(name, dtype, shape);
}

void bind_modes(nb::module_& module) {
  nb::class_<Mode>(module, "Mode")
      .def_static("recording", Mode::begin<Recording, bool>)
      .def_static("training", Mode::begin<Training, bool>)
      .def_static("deferred", Mode::begin<Deferred, bool>)
      .def_static("bulk", Mode::begin<Bulk, std::size_t>)
      .def_static("scope", Mode::begin<Scope, std::string>)
      .def_static("lent_stream",
                  [](const Device& device, std::uintptr_t stream) {
                    return Mode::begin<LentStream>(device, reinterpret_cast<void*>(stream));
                  })
      .def_static("monitor", Mode::begin<EventLog>)
      .def_static("profile", Mode::begin<Profile>)
      .def_static("trace", Mode::begin<Trace, Device>)
      .def_static("cancellation", begin_cancellation)
      .def("end", &Mode::end)
      .def("take_events", take_events)
      .def("profile_entries", profile_entries)
      .def("cancel",
           [](const Mode& mode) {
             if (const auto* cancellation = mode.find<Cancellation>()) {
               cancellation->cancel();
             }
           })
      .def("trace_input", trace_input)
      .def(
          "trace_name",
          [](const Mode& mode, const std::string& name, const Array& array) { mode.get<Trace>().name(name, array); },
          WithoutGil())
      .def(
          "trace_finish",
          [](const Mode& mode, const std::vector<std::pair<std::string, Array>>& outputs) {
            return mode.get<Trace>().finish(outputs);
          },
          WithoutGil());
}

}  // namespace

void bind_calls(nb::module_& module) {
  bind_arrays(module);
  bind_operators(module);
  bind_gradients(module);
  bind_modes(module);
}

}  // namespace tenon::python
