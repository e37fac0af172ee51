// The base of tenon.Tensor. It is a plain CPython type, since a binding's dispatch would double the cost of `a + b`.
#include <array>
#include <new>
#include <utility>

#include "python/native/bridge.hpp"
#include "tenon/arithmetic.hpp"

namespace tenon::python {
namespace {

struct TensorObject {
  PyObject head;
  Array array;
};

PyTypeObject* base_type = nullptr;
/// The subclass, written in Python, of which every tensor is made.
PyTypeObject* tensor_type = nullptr;

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  reinterpret_cast<TensorObject*>(self)->array.~Array();
  type->tp_free(self);
  Py_DECREF(type);
}

/// A Python float, or an int that a double holds exactly.
std::optional<double> plain_number(PyObject* object) {
  if (PyFloat_CheckExact(object)) {
    return PyFloat_AS_DOUBLE(object);
  }
  constexpr long long most = 1LL << 53;
  int overflows = 1;
  const long long whole = PyLong_CheckExact(object) ? PyLong_AsLongLongAndOverflow(object, &overflows) : 0;
  return overflows == 0 && whole >= -most && whole <= most ? std::optional(static_cast<double>(whole)) : std::nullopt;
}

using Operation = Array (*)(const Array&, const Array&);

/// One operand at least is a tensor. What is neither that nor a plain number is converted by `Tensor._operand`.
PyObject* operate(Operation operation, PyObject* left, PyObject* right) noexcept {
  try {
    const bool is_reflected = array_in(left) == nullptr;
    PyObject* self = is_reflected ? right : left;
    PyObject* other = is_reflected ? left : right;
    const Array& own = *array_in(self);
    const Array* given = array_in(other);
    const std::optional<double> number = given == nullptr ? plain_number(other) : std::nullopt;
    nb::object converted;
    if (given == nullptr && !number) {
      converted = nb::handle(self).attr("_operand")(nb::handle(other));
      given = array_in(converted.ptr());
      if (given == nullptr) {
        Py_RETURN_NOTIMPLEMENTED;
      }
    }
    Array result;
    {
      const Unlocked unlocked;
      const Array scalar = number ? scalar_like(own, *number) : Array();
      const Array& operand = number ? scalar : *given;
      result = is_reflected ? operation(operand, own) : operation(own, operand);
    }
    return result.is(own) ? Py_NewRef(self) : tensor_around(std::move(result));
  } catch (...) {
    set_exception(std::current_exception());
    return nullptr;
  }
}

template <Operation operation>
PyType_Slot slot(int number) {
  const binaryfunc function = [](PyObject* left, PyObject* right) { return operate(operation, left, right); };
  return {number, reinterpret_cast<void*>(function)};
}

Array add_to(const Array& left, const Array& right) { return left += right; }
Array subtract_from(const Array& left, const Array& right) { return left -= right; }
Array multiply_by(const Array& left, const Array& right) { return left *= right; }
Array divide_by(const Array& left, const Array& right) { return left /= right; }

void set_tensor_type(const nb::type_object& subclass) {
  auto* type = reinterpret_cast<PyTypeObject*>(subclass.ptr());
  if (PyType_IsSubtype(type, base_type) == 0) {
    throw nb::type_error("the type of tensors must derive from TensorBase");
  }
  subclass.inc_ref();
  tensor_type = type;
}

}  // namespace

const Array* array_in(PyObject* object) noexcept {
  const bool is_tensor = Py_IS_TYPE(object, tensor_type) || PyObject_TypeCheck(object, base_type);
  return is_tensor ? &reinterpret_cast<TensorObject*>(object)->array : nullptr;
}

PyObject* tensor_around(Array array) noexcept {
  PyObject* object = tensor_type->tp_alloc(tensor_type, 0);
  if (object != nullptr) {
    new (&reinterpret_cast<TensorObject*>(object)->array) Array(std::move(array));
  }
  return object;
}

void bind_tensor_type(nb::module_& module) {
  std::array<PyType_Slot, 11> slots{{
      {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
      slot<(operator+)>(Py_nb_add),
      slot<(operator-)>(Py_nb_subtract),
      slot<(operator*)>(Py_nb_multiply),
      slot<(operator/)>(Py_nb_true_divide),
      slot<matmul>(Py_nb_matrix_multiply),
      slot<add_to>(Py_nb_inplace_add),
      slot<subtract_from>(Py_nb_inplace_subtract),
      slot<multiply_by>(Py_nb_inplace_multiply),
      slot<divide_by>(Py_nb_inplace_true_divide),
      {},
  }};
  PyType_Spec specification{.name = "tenon._native.TensorBase",
                            .basicsize = sizeof(TensorObject),
                            .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            .slots = slots.data()};
  PyObject* type = PyType_FromSpec(&specification);
  if (type == nullptr) {
    throw nb::python_error();
  }
  tensor_type = base_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("TensorBase") = nb::handle(type);
  module.def("set_tensor_type", set_tensor_type);
}

}  // namespace tenon::python
