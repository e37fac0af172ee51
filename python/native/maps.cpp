// Maps as dicts, and sequences of them as lists of dicts.
#include "tenon/map.hpp"

#include "python/native/bridge.hpp"
#include "shape_inference/fail.hpp"

namespace tenon::python {
namespace {

nb::object checked(PyObject* made) {
  if (made == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(made);
}

/// Makes Python's own numbers and strings of the elements of a map's keys or values.
class Items {
 public:
  explicit Items(const Tensor& tensor) : dtype_(tensor.dtype()), data_(tensor.data()) {}

  nb::object at(std::size_t index) const {
    switch (dtype_) {
      case DType::float32: return checked(PyFloat_FromDouble(static_cast<const float*>(data_)[index]));
      case DType::float64: return checked(PyFloat_FromDouble(static_cast<const double*>(data_)[index]));
      case DType::int64: return checked(PyLong_FromLongLong(static_cast<const std::int64_t*>(data_)[index]));
      default: break;
    }
    const tenon_string& text = static_cast<const tenon_string*>(data_)[index];
    return checked(PyUnicode_DecodeUTF8(text.data, static_cast<Py_ssize_t>(text.length), "surrogateescape"));
  }

 private:
  DType dtype_;
  const void* data_;
};

/// A dict for each row of values. All share the objects of their keys.
nb::list dicts_of(const Tensor& keys, const Tensor& values, std::size_t count) {
  std::vector<nb::object> names(keys.count());
  nb::dict blank;
  for (std::size_t column = 0; column < names.size(); ++column) {
    names[column] = Items(keys).at(column);
    blank[names[column]] = nb::none();
  }
  const Items items(values);
  nb::list dicts;
  for (std::size_t row = 0; row < count; ++row) {
    // A copy has its final size, and its keys are in place.
    const nb::object dict = checked(PyDict_Copy(blank.ptr()));
    for (std::size_t column = 0; column < names.size(); ++column) {
      dict[names[column]] = items.at((row * names.size()) + column);
    }
    dicts.append(dict);
  }
  return dicts;
}

nb::object dict_of(const Map& map) { return dicts_of(map.keys(), map.values(), 1)[0]; }

template <typename T>
std::vector<T> converted(const nb::list& items, std::string_view role, DType dtype) {
  std::vector<T> elements(items.size());
  for (std::size_t index = 0; index < elements.size(); ++index) {
    const nb::handle item = items[index];
    // nanobind would parse a string as an integer, and cut off the fraction of a NumPy float.
    const bool is_of_kind = dtype != DType::int64 || PyIndex_Check(item.ptr()) != 0;
    if (!is_of_kind || !nb::try_cast(item, elements[index])) {
      invalid("a {} of the map must be {}, got {}", role, dtype, nb::repr(item).c_str());
    }
  }
  return elements;
}

Tensor tensor_of(const nb::list& items, std::string_view role, DType dtype) {
  const Shape shape{static_cast<std::int64_t>(items.size())};
  switch (dtype) {
    case DType::float32: return Tensor::from(shape, converted<float>(items, role, dtype));
    case DType::float64: return Tensor::from(shape, converted<double>(items, role, dtype));
    case DType::int64: return Tensor::from(shape, converted<std::int64_t>(items, role, dtype));
    default: return Tensor::from_strings(shape, converted<std::string>(items, role, dtype));
  }
}

Map map_of(const nb::dict& entries, DType key_dtype, DType dtype) {
  return Map::from(tensor_of(entries.keys(), "key", key_dtype), tensor_of(entries.values(), "value", dtype));
}

}  // namespace

PyObject* dicts_around(const Value& value) noexcept {
  try {
    if (value.is_map()) {
      return dict_of(value.map()).release().ptr();
    }
    const MapSequence maps = value.map_sequence();
    if (maps.has_rows()) {
      return dicts_of(maps.keys(), maps.rows(), maps.size()).release().ptr();
    }
    nb::list dicts;
    for (std::size_t index = 0; index < maps.size(); ++index) {
      dicts.append(dict_of(maps.at(index)));
    }
    return dicts.release().ptr();
  } catch (...) {
    set_exception(std::current_exception());
    return nullptr;
  }
}

void bind_maps(nb::module_& module) {
  nb::class_<Map>(module, "Map").def_static("of", map_of);
  nb::class_<MapSequence>(module, "MapSequence").def_static("of", &MapSequence::from);
}

}  // namespace tenon::python
