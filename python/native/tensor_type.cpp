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

struct Operator {
  /// That of NumPy's ufunc.
  const char* name;
  Array (*apply)(const Array&, const Array&);
  /// Whether ONNX's operator gives what NumPy's does for two integers of one type.
  bool serves_integers = true;
  bool is_in_place = false;
};

/// Whether the result is plainly of the tensor's own type. `given` is the other operand, if that is a tensor.
bool needs_no_promotion(const Operator& operation, const Array& own, const Array* given, PyObject* other) {
  const DType dtype = own.dtype();
  if (given != nullptr && given->dtype() != dtype) {
    return false;
  }
  return is_float(dtype) || (is_integer(dtype) && operation.serves_integers && !PyFloat_CheckExact(other));
}

/// One operand at least is a tensor. All but the commonest cases go to `Tensor._operate`, which has NumPy's rules.
PyObject* operate(const Operator& operation, PyObject* left, PyObject* right) noexcept {
  try {
    const bool is_reflected = array_in(left) == nullptr;
    PyObject* self = is_reflected ? right : left;
    PyObject* other = is_reflected ? left : right;
    const Array& own = *array_in(self);
    const Array* given = array_in(other);
    const std::optional<double> number = given == nullptr ? plain_number(other) : std::nullopt;
    if ((given == nullptr && !number) || !needs_no_promotion(operation, own, given, other)) {
      const auto general = nb::handle(self).attr("_operate");
      return general(operation.name, nb::handle(left), nb::handle(right), operation.is_in_place).release().ptr();
    }
    Array result;
    {
      const Unlocked unlocked;
      const Array scalar = number ? scalar_like(own, *number) : Array();
      const Array& operand = number ? scalar : *given;
      result = is_reflected ? operation.apply(operand, own) : operation.apply(own, operand);
    }
    return result.is(own) ? Py_NewRef(self) : tensor_around(std::move(result));
  } catch (...) {
    set_exception(std::current_exception());
    return nullptr;
  }
}

constexpr Operator addition{"add", operator+ };
constexpr Operator subtraction{"subtract", operator- };
constexpr Operator multiplication{"multiply", operator* };
constexpr Operator division{.name = "divide", .apply = operator/, .serves_integers = false};
constexpr Operator matrix_multiplication{"matmul", matmul};
constexpr Operator add_to{.name = "add", .apply = operator+=, .is_in_place = true};
constexpr Operator subtract_from{.name = "subtract", .apply = operator-=, .is_in_place = true};
constexpr Operator multiply_by{.name = "multiply", .apply = operator*=, .is_in_place = true};
constexpr Operator divide_by{.name = "divide", .apply = operator/=, .serves_integers = false, .is_in_place = true};

template <const Operator& operation>
PyType_Slot slot(int number) {
  const binaryfunc function = [](PyObject* left, PyObject* right) { return operate(operation, left, right); };
  return {number, reinterpret_cast<void*>(function)};
}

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
      slot<addition>(Py_nb_add),
      slot<subtraction>(Py_nb_subtract),
      slot<multiplication>(Py_nb_multiply),
      slot<division>(Py_nb_true_divide),
      slot<matrix_multiplication>(Py_nb_matrix_multiply),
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
