// What the parts of the extension share: the GIL, errors, and how text, values and arrays cross.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tenon/array.hpp"
#include "tenon/map.hpp"

namespace tenon::python {

namespace nb = nanobind;

using Shape = std::vector<std::int64_t>;

/// Gives up the GIL while it lives. Whatever computes or waits does so inside one.
class Unlocked {
 public:
  Unlocked() : thread_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* thread_;
};
using WithoutGil = nb::call_guard<Unlocked>;

/// Runs the body without the GIL. If a signal's handler raises meanwhile, as that of Ctrl-C does, the body is stopped,
/// and so is the work that this thread's earlier such bodies have left queued.
void interruptibly(const std::function<void()>& body);

/// Keeps a Python object alive. Any thread may drop the result, with any lock held.
std::shared_ptr<void> keep(nb::handle object);

/// Makes the fault the thread's Python exception.
void set_exception(const std::exception_ptr& fault) noexcept;

/// The same config, with its messages going to Python's `logging`.
Config logging_to_python(Config config);
/// Hands over the messages that are waiting. It needs the GIL.
void deliver_log_messages() noexcept;

/// Null if the object is no Tensor.
const Array* array_in(PyObject* object) noexcept;
/// A new Tensor, or null with an exception set.
PyObject* tensor_around(Array array) noexcept;

/// A new dict for a map, or a list of dicts for a sequence of maps; or null with an exception set.
PyObject* dicts_around(const Value& value) noexcept;

/// DLPack's type of device, and its number.
using DlpackDevice = std::pair<int, int>;
/// Of the host, or of a backend with the interop extension.
DlpackDevice dlpack_device_at(const detail::Backend* place);

void bind_maps(nb::module_& module);
void bind_logging();
void bind_awaiting(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_device_memory(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_tensor_type(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_custom_ops(nb::module_& module);

}  // namespace tenon::python

namespace nanobind::detail {

/// Names in a model, and paths, need not be UTF-8. Their other bytes cross as surrogates, as in `os.fsdecode`.
template <>
struct type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const object encoded = PyUnicode_Check(source.ptr())
                               ? steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"))
                               : borrow(source);
    if (!encoded.is_valid() || !PyBytes_Check(encoded.ptr())) {
      PyErr_Clear();
      return false;
    }
    value.assign(PyBytes_AS_STRING(encoded.ptr()), PyBytes_GET_SIZE(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};

/// A type is ONNX's number for it.
template <>
struct type_caster<tenon::DType> {
  NB_TYPE_CASTER(tenon::DType, const_name("int"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    std::int64_t number = 0;
    value = tenon::dtype_from_number(try_cast(source, number) ? number : 0).value_or(tenon::DType::none);
    return value != tenon::DType::none;
  }

  static handle from_cpp(tenon::DType dtype, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyLong_FromLong(static_cast<long>(dtype));
  }
};

template <>
struct type_caster<tenon::Value> {
  NB_TYPE_CASTER(tenon::Value, const_name("Value"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = {};  // One caster serves all the items of a list or dict.
    if (isinstance<tenon::Tensor>(source)) {
      value = *inst_ptr<tenon::Tensor>(source);
    } else if (isinstance<tenon::Map>(source)) {
      value = *inst_ptr<tenon::Map>(source);
    } else if (isinstance<tenon::MapSequence>(source)) {
      value = *inst_ptr<tenon::MapSequence>(source);
    } else if (std::vector<tenon::Tensor> sequence; try_cast(source, sequence)) {
      value = std::move(sequence);
    }
    return source.is_none() || !value.is_nothing();
  }

  static handle from_cpp(const tenon::Value& given, rv_policy /*policy*/, cleanup_list* cleanup) noexcept {
    if (given.is_map() || given.is_map_sequence()) {
      return tenon::python::dicts_around(given);
    }
    if (given.is_sequence()) {
      return make_caster<std::vector<tenon::Tensor>>::from_cpp(given.sequence(), rv_policy::copy, cleanup);
    }
    return given.is_tensor() ? make_caster<tenon::Tensor>::from_cpp(given.tensor(), rv_policy::copy, cleanup)
                             : none().release();
  }
};

/// No array is None.
template <>
struct type_caster<tenon::Array> {
  NB_TYPE_CASTER(tenon::Array, const_name("Tensor"))

  bool from_python(handle source, std::uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    const tenon::Array* array = tenon::python::array_in(source.ptr());
    value = array != nullptr ? *array : tenon::Array();
    return array != nullptr || source.is_none();
  }

  static handle from_cpp(tenon::Array array, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return array ? tenon::python::tensor_around(std::move(array)) : none().release();
  }
};

}  // namespace nanobind::detail
