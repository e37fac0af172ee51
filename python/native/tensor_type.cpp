// The base of tenon.Tensor. It is a plain CPython type, since a binding's dispatch would double the cost of `a + b`.
#include <array>
#include <memory>
#include <utility>

#include "core/eager/slices.hpp"
#include "python/native/plain_calls.hpp"
#include "tenon/arithmetic.hpp"

namespace tenon::python {
namespace {

struct TensorObject {
  PyObject head;
  Array array;
  /// The tensor that this one is a part or a reshaping of, which an assignment to this one would not reach.
  std::weak_ptr<ArrayState> whole;
  /// Whether NumPy would have made a view, and not a copy.
  bool is_view;
};

TensorObject& object_of(PyObject* tensor) { return *reinterpret_cast<TensorObject*>(tensor); }

PyTypeObject* base_type = nullptr;
/// The subclass, written in Python, of which every tensor is made.
PyTypeObject* tensor_type = nullptr;

void deallocate(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  std::destroy_at(&object_of(self).array);
  std::destroy_at(&object_of(self).whole);
  type->tp_free(self);
  Py_DECREF(type);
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

void note_part_of(PyObject* part, PyObject* whole, bool is_view) {
  const TensorObject& source = object_of(whole);
  object_of(part).whole =
      source.is_view && !source.whole.expired() ? source.whole : ArrayAccess::shared_state(source.array);
  object_of(part).is_view = is_view;
}

PyObject* view_around(Array part, PyObject* whole) {
  PyObject* object = tensor_around(std::move(part));
  if (object != nullptr) {
    note_part_of(object, whole, true);
  }
  return object;
}

/// Nothing unless the key is ints and slices of ints that are all in range.
std::optional<kit::StridedView> plain_view(const Shape& shape, std::span<PyObject* const> key) {
  if (key.size() > shape.size()) {
    return std::nullopt;
  }
  kit::StridedView view = kit::StridedView::contiguous(shape);
  for (auto axis = std::ssize(key); axis-- > 0;) {
    const std::int64_t size = shape[axis];
    if (const std::optional<std::int64_t> index = plain_integer(key[axis]); index && *index >= -size && *index < size) {
      view.offset += (*index < 0 ? *index + size : *index) * view.strides[axis];
      view.shape.erase(view.shape.begin() + axis);
      view.strides.erase(view.strides.begin() + axis);
      continue;
    }
    Py_ssize_t start = 0;
    Py_ssize_t stop = 0;
    Py_ssize_t step = 0;
    if (!PySlice_Check(key[axis]) || PySlice_Unpack(key[axis], &start, &stop, &step) != 0) {
      PyErr_Clear();
      return std::nullopt;
    }
    view.shape[axis] = PySlice_AdjustIndices(size, &start, &stop, step);
    view.offset += start * view.strides[axis];
    view.strides[axis] *= view.shape[axis] > 1 ? step : 1;
  }
  return view;
}

template <typename Body>
Array unlocked(const Body& body) {
  const Unlocked without_gil;
  return body();
}

/// Turns a C++ exception into Python's.
template <typename Body>
auto guarded(const Body& body, decltype(body()) on_fault) noexcept {
  try {
    return body();
  } catch (...) {
    set_exception(std::current_exception());
    return on_fault;
  }
}

/// All but the commonest keys go to `Tensor._indexed`.
PyObject* get_item(PyObject* self, PyObject* key) noexcept {
  return guarded(
      [&] {
        const Array& whole = *array_in(self);
        const std::span<PyObject* const> items = PyTuple_CheckExact(key) ? items_of(key) : std::span(&key, 1);
        if (const auto view = may_slice_directly(whole) ? plain_view(whole.shape(), items) : std::nullopt) {
          if (Array part = unlocked([&] { return part_of(whole, *view); })) {
            return view_around(std::move(part), self);
          }
        }
        return nb::handle(self).attr("_indexed")(nb::handle(key)).release().ptr();
      },
      nullptr);
}

bool is_temporary(PyObject* object) {
#if PY_VERSION_HEX >= 0x030E0000
  return PyUnstable_Object_IsUniqueReferencedTemporary(object) != 0;
#else
  return Py_REFCNT(object) == 1;
#endif
}

int set_item(PyObject* self, PyObject* key, PyObject* value) noexcept {
  if (value == nullptr) {
    PyErr_SetString(PyExc_TypeError, "the elements of a tensor cannot be deleted");
    return -1;
  }
  if (const TensorObject& own = object_of(self); !own.whole.expired() && (own.is_view || is_temporary(self))) {
    PyErr_SetString(PyExc_TypeError,
                    "this tensor is a copy of a part of another, which the assignment would not reach. Assign to that "
                    "one, as in x[i, j] = v, or call copy() if the copy is meant");
    return -1;
  }
  return nb::steal(PyObject_CallMethod(self, "_assign_part", "OO", key, value)).is_valid() ? 0 : -1;
}

/// Sizes that are not plain ints go to `Tensor._reshaped`.
PyObject* reshape_method(PyObject* self, PyObject* given) noexcept {
  return guarded(
      [&] {
        const std::span<PyObject* const> items = items_of(given);
        const std::optional<Shape> sizes =
            items.size() == 1 && !PyLong_CheckExact(items[0]) ? plain_integers(items[0]) : plain_integers(items);
        Array result = sizes ? unlocked([&] { return reshape(*array_in(self), *sizes); })
                             : nb::cast<Array>(nb::handle(self).attr("_reshaped")(nb::handle(given)));
        return view_around(std::move(result), self);
      },
      nullptr);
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
  return is_tensor ? &object_of(object).array : nullptr;
}

PyObject* tensor_around(Array array) noexcept {
  PyObject* object = tensor_type->tp_alloc(tensor_type, 0);
  if (object != nullptr) {
    std::construct_at(&object_of(object).array, std::move(array));
    std::construct_at(&object_of(object).whole);
  }
  return object;
}

void bind_tensor_type(nb::module_& module) {
  static std::array<PyMethodDef, 2> methods{
      {{"reshape", reshape_method, METH_VARARGS,
        "reshape(self, *shape)\n--\n\nTakes sizes, a list of them, or a tensor of them. One may be -1."},
       {}}};
  std::array<PyType_Slot, 14> slots{{
      {Py_tp_methods, methods.data()},
      {Py_mp_subscript, reinterpret_cast<void*>(get_item)},
      {Py_mp_ass_subscript, reinterpret_cast<void*>(set_item)},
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
  module.def("note_part_of", [](nb::handle part, nb::handle whole, bool is_view) {
    if (array_in(part.ptr()) == nullptr || array_in(whole.ptr()) == nullptr) {
      throw nb::type_error("a part and its whole must be tensors");
    }
    note_part_of(part.ptr(), whole.ptr(), is_view);
  });
}

}  // namespace tenon::python
