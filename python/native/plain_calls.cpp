// Calls of operators that need no help from Python: tensors, numbers, and lists of integers. Python's own conversions
// cost ten times what a small call does.
#include <algorithm>

#include "python/native/plain_calls.hpp"

#include <structmember.h>

#include "core/eager/array_state.hpp"
#include "core/eager/named_attributes.hpp"
#include "core/eager/session.hpp"

namespace tenon::python {
namespace {

std::optional<std::string_view> plain_text(PyObject* object) {
  Py_ssize_t size = 0;
  const bool is_ascii = PyUnicode_CheckExact(object) && PyUnicode_IS_ASCII(object);
  const char* text = is_ascii ? PyUnicode_AsUTF8AndSize(object, &size) : nullptr;
  return text != nullptr ? std::optional(std::string_view(text, size)) : std::nullopt;
}

std::optional<AttributeValue> plain_attribute(PyObject* object) {
  if (PyBool_Check(object)) {
    return object == Py_True;
  }
  if (const std::optional<std::int64_t> number = plain_integer(object)) {
    return *number;
  }
  if (PyFloat_CheckExact(object)) {
    return PyFloat_AS_DOUBLE(object);
  }
  if (const std::optional<std::string_view> text = plain_text(object)) {
    return std::string(*text);
  }
  std::optional<Shape> numbers = plain_integers(object);
  return numbers ? std::optional<AttributeValue>(std::move(*numbers)) : std::nullopt;
}

/// Gathers a call whose first input is a tensor. Each step returns false if the call turns out not to be plain.
class PlainCall {
 public:
  PlainCall(std::string_view op, std::span<PyObject* const> inputs, const Array& first) : op_(op), first_(first) {
    given_.append(inputs.data(), inputs.data() + inputs.size());
  }

  /// `may_name_inputs` is false for a dict that holds attributes alone.
  bool add_keywords(PyObject* keywords, bool may_name_inputs) {
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t cursor = 0; keywords != nullptr && PyDict_Next(keywords, &cursor, &key, &value) != 0;) {
      const std::optional<std::string_view> name = plain_text(key);
      if (!name || (schema_of(definition(), *name) != nullptr ? !add_attribute(*name, value)
                                                              : !may_name_inputs || !add_input(*name, value))) {
        return false;
      }
    }
    return true;
  }

  bool convert_inputs() {
    while (given_[given_.size() - 1] == Py_None && operand(given_.size() - 1) != nullptr &&
           !operand(given_.size() - 1)->is_variadic) {
      given_.resize(given_.size() - 1);
    }
    inputs_.reserve(given_.size());
    for (std::size_t position = 0; position < given_.size(); ++position) {
      const Array* array = array_in(given_[position]);
      inputs_.push_back(array != nullptr ? *array : Array());
      if (array == nullptr && given_[position] != Py_None) {
        literals_.push_back({position, literal(position)});
        if (!literals_.back().second) {
          return false;
        }
      }
    }
    return true;
  }

  /// A tensor, or a tuple of them.
  nb::object make() {
    {
      const Unlocked unlocked;
      for (const auto& [position, elements] : literals_) {
        inputs_[position] = constant_array(elements, first_.device());
      }
      inputs_ = call_for(0, op_, inputs_, attributes_);
    }
    return inputs_.size() == 1 ? nb::cast(inputs_.front()) : nb::tuple(nb::cast(inputs_));
  }

 private:
  const Definition& definition() {
    if (definition_ == nullptr) {
      definition_ = &ArrayAccess::state(first_).session->operator_names().find(op_, 0);
    }
    return *definition_;
  }

  const Operand* operand(std::size_t position) { return definition().signature.input(position); }

  bool add_attribute(std::string_view name, PyObject* value) {
    std::optional<AttributeValue> attribute = plain_attribute(value);
    if (attribute) {
      attributes_.emplace(name, std::move(*attribute));
    }
    return attribute || value == Py_None;
  }

  bool add_input(std::string_view name, PyObject* value) {
    const std::vector<Operand>& operands = definition().signature.inputs;
    const std::size_t position = std::ranges::find(operands, name, &Operand::name) - operands.begin();
    while (given_.size() <= position) {
      given_.push_back(Py_None);
    }
    return position < operands.size() && std::exchange(given_[position], value) == Py_None;
  }

  /// A number takes the type of a tensor of floats that it must match. Integers that match no tensor are int64.
  ConstantPtr literal(std::size_t position) {
    const Operand* own = operand(position);
    if (own == nullptr || own->holds != Operand::Holds::tensor || own->is_mutated) {
      return nullptr;
    }
    PyObject* const object = given_[position];
    for (std::size_t other = 0; other < given_.size() && !own->variable.empty(); ++other) {
      if (given_[other] == Py_None || operand(other) == nullptr || operand(other)->variable != own->variable) {
        continue;
      }
      if (const Array* peer = array_in(given_[other])) {
        const std::optional<double> number = plain_number(object);
        const bool is_usual = peer->dtype() == DType::float32 || peer->dtype() == DType::float64;
        return number && is_usual ? Constant::from_doubles(peer->dtype(), {}, {&*number, 1}) : nullptr;
      }
      if (other != position && !plain_integer(given_[other]) && !plain_integers(given_[other])) {
        return nullptr;
      }
    }
    if (!own->types.contains(DType::int64)) {
      return nullptr;
    }
    if (const std::optional<std::int64_t> number = plain_integer(object)) {
      return Constant::copy_of(DType::int64, {}, &*number);
    }
    const std::optional<Shape> numbers = plain_integers(object);
    return numbers ? Constant::copy_of(DType::int64, {std::ssize(*numbers)}, numbers->data()) : nullptr;
  }

  std::string_view op_;
  const Array& first_;
  const Definition* definition_ = nullptr;
  fmt::basic_memory_buffer<PyObject*, 8> given_;
  std::vector<std::pair<std::size_t, ConstantPtr>> literals_;
  std::vector<Array> inputs_;
  NamedAttributes attributes_;
};

/// None, having done nothing, unless the call is plain.
nb::object call_plainly(std::string_view op, std::span<PyObject* const> inputs, PyObject* keywords,
                        bool may_name_inputs) {
  const Array* first = inputs.empty() ? nullptr : array_in(inputs.front());
  if (first == nullptr) {
    return nb::none();
  }
  PlainCall call(op, inputs, *first);
  return call.add_keywords(keywords, may_name_inputs) && call.convert_inputs() ? call.make() : nb::none();
}

/// The base of the functions in `tenon.ops`, whose subclass takes any call that is not plain.
struct OperatorObject {
  PyObject head;
  PyObject* name;
};

PyObject* call_operator_object(PyObject* self, PyObject* inputs, PyObject* keywords) noexcept {
  try {
    PyObject* const name = reinterpret_cast<OperatorObject*>(self)->name;
    if (const std::optional<std::string_view> op = name != nullptr ? plain_text(name) : std::nullopt) {
      if (nb::object result = call_plainly(*op, items_of(inputs), keywords, true); !result.is_none()) {
        return result.release().ptr();
      }
    }
    return PyObject_Call(nb::object(nb::handle(self).attr("_call")).ptr(), inputs, keywords);
  } catch (...) {
    set_exception(std::current_exception());
    return nullptr;
  }
}

void free_operator_object(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<OperatorObject*>(self)->name);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

std::span<PyObject* const> items_of(PyObject* sequence) {
  return {PySequence_Fast_ITEMS(sequence), static_cast<std::size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

std::optional<std::int64_t> plain_integer(PyObject* object) {
  int overflows = 1;
  const long long whole = PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflows) : 0;
  return overflows == 0 ? std::optional<std::int64_t>(whole) : std::nullopt;
}

std::optional<double> plain_number(PyObject* object) {
  if (PyFloat_CheckExact(object)) {
    return PyFloat_AS_DOUBLE(object);
  }
  constexpr std::int64_t most = std::int64_t{1} << 53;
  const std::optional<std::int64_t> whole = plain_integer(object);
  return whole && *whole >= -most && *whole <= most ? std::optional(static_cast<double>(*whole)) : std::nullopt;
}

std::optional<Shape> plain_integers(std::span<PyObject* const> items) {
  Shape numbers;
  numbers.reserve(items.size());
  for (PyObject* const item : items) {
    const std::optional<std::int64_t> number = plain_integer(item);
    if (!number) {
      return std::nullopt;
    }
    numbers.push_back(*number);
  }
  return numbers.empty() ? std::nullopt : std::optional(std::move(numbers));
}

std::optional<Shape> plain_integers(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object) ? plain_integers(items_of(object)) : std::nullopt;
}

void bind_plain_calls(nb::module_& module) {
  module.def(
      "call_plainly",
      [](const nb::str& op, nb::handle inputs, nb::handle attributes) {
        const std::optional<std::string_view> name = plain_text(op.ptr());
        const bool is_plain = name && (PyList_Check(inputs.ptr()) || PyTuple_Check(inputs.ptr())) &&
                              (attributes.is_none() || PyDict_CheckExact(attributes.ptr()));
        return is_plain ? call_plainly(*name, items_of(inputs.ptr()), attributes.is_none() ? nullptr : attributes.ptr(),
                                       false)
                        : nb::none();
      },
      nb::arg("op"), nb::arg("inputs"), nb::arg("attributes").none());

  static std::array<PyMemberDef, 2> members{{{"_name", T_OBJECT_EX, offsetof(OperatorObject, name), 0, nullptr}, {}}};
  std::array<PyType_Slot, 4> slots{{
      {Py_tp_dealloc, reinterpret_cast<void*>(free_operator_object)},
      {Py_tp_call, reinterpret_cast<void*>(call_operator_object)},
      {Py_tp_members, members.data()},
      {},
  }};
  PyType_Spec specification{.name = "tenon._native.OperatorBase",
                            .basicsize = sizeof(OperatorObject),
                            .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                            .slots = slots.data()};
  PyObject* type = PyType_FromSpec(&specification);
  if (type == nullptr) {
    throw nb::python_error();
  }
  module.attr("OperatorBase") = nb::steal(type);
}

}  // namespace tenon::python
