// Memory that crosses with no copy: by the buffer protocol to and from NumPy, and in DLPack's capsules.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <utility>

#include "core/memory/storage.hpp"
#include "python/native/bridge.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/device_memory.hpp"

namespace tenon::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// With the number of bits, these tell every type that DLPack shares with NumPy and ml_dtypes.
constexpr std::array<std::pair<DType, Code>, 9> special_codes{{
    {DType::boolean, Code::Bool},
    {DType::bfloat16, Code::Bfloat},
    {DType::complex64, Code::Complex},
    {DType::complex128, Code::Complex},
    {DType::float8_e4m3fn, Code::Float8_E4M3FN},
    {DType::float8_e4m3fnuz, Code::Float8_E4M3FNUZ},
    {DType::float8_e5m2, Code::Float8_E5M2},
    {DType::float8_e5m2fnuz, Code::Float8_E5M2FNUZ},
    {DType::float8_e8m0, Code::Float8_E8M0FNU},
}};

std::optional<nb::dlpack::dtype> dlpack_type(DType dtype) {
  if (dtype == DType::string || bits_of(dtype) < 8) {
    return std::nullopt;
  }
  const auto* special = std::ranges::find(special_codes, dtype, &std::pair<DType, Code>::first);
  const Code plain = is_float(dtype) ? Code::Float : is_signed(dtype) ? Code::Int : Code::UInt;
  return nb::dlpack::dtype{static_cast<std::uint8_t>(special != special_codes.end() ? special->second : plain),
                           static_cast<std::uint8_t>(bits_of(dtype)), 1};
}

DType type_from_dlpack(nb::dlpack::dtype given) {
  for (std::int64_t number = 1; const std::optional<DType> dtype = dtype_from_number(number); ++number) {
    if (dlpack_type(*dtype) == given) {
      return *dtype;
    }
  }
  unsupported("DLPack's type of code {}, {} bits and {} lanes is not supported", given.code, given.bits, given.lanes);
}

template <typename Held>
nb::capsule capsule_of(Held held) {
  return {new Held(std::move(held)), [](void* pointer) noexcept { delete static_cast<Held*>(pointer); }};
}

/// Takes a C-contiguous NumPy array, whose memory stays where it is while the array is referred to.
Tensor borrow_memory(nb::handle array, DType dtype, Shape shape) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_SIMPLE) != 0) {
    throw nb::python_error();
  }
  void* data = view.buf;
  const auto size = static_cast<std::size_t>(view.len);
  const bool is_read_only = view.readonly != 0;
  PyBuffer_Release(&view);
  Tensor tensor = Tensor::borrow(dtype, std::move(shape), data, keep(array));
  if (dtype == DType::string || tensor.byte_size() != size) {
    invalid("{} bytes are not the elements of {}", size, tensor.type_name());
  }
  // An operator that writes to its input then gets a copy.
  TensorAccess::storage(tensor)->is_constant = is_read_only;
  return tensor;
}

int share_bytes(PyObject* self, Py_buffer* view, int flags) {
  try {
    const Tensor& tensor = *nb::inst_ptr<Tensor>(self);
    if (tensor.dtype() == DType::string) {
      invalid("strings cannot be shared as bytes");
    }
    return PyBuffer_FillInfo(view, self, tensor.data(), static_cast<Py_ssize_t>(tensor.byte_size()), 0, flags);
  } catch (...) {
    view->obj = nullptr;
    set_exception(std::current_exception());
    return -1;
  }
}

std::vector<std::string> strings_of(const Tensor& tensor) {
  std::vector<std::string> strings(tensor.count());
  for (std::int64_t index = 0; index < tensor.count(); ++index) {
    strings[index] = tensor.string(index);
  }
  return strings;
}

/// The owner, the address, the type, the shape, the strides in elements, whether it is read-only, and its device.
nb::tuple import_dlpack(nb::handle capsule) {
  nb::ndarray<> writable;
  nb::ndarray<nb::ro> array;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  if (is_writable) {
    array = decltype(array)(writable);
  } else if (!nb::try_cast(capsule, array, false)) {
    invalid("this is no unused DLPack capsule");
  }
  const Shape shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  return nb::make_tuple(capsule_of(array), reinterpret_cast<std::uintptr_t>(array.data()),
                        type_from_dlpack(array.dtype()), shape, strides, !is_writable,
                        nb::make_tuple(array.device_type(), array.device_id()));
}

nb::ndarray<nb::array_api> export_dlpack(const Tensor& tensor) {
  const std::optional<nb::dlpack::dtype> dtype = dlpack_type(tensor.dtype());
  if (!dtype) {
    unsupported("{} cannot be shared by DLPack", tensor.type_name());
  }
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const auto [kind, number] = dlpack_device_at(TensorAccess::storage(tensor)->place);
  void* address = tensor.is_on_host() ? tensor.data() : device_address(tensor);
  return {address, shape.size(), shape.data(), capsule_of(tensor), nullptr, *dtype, kind, number};
}

/// Sets `DLPACK_FLAG_BITMASK_IS_COPIED`, which tells the consumer that it alone has the memory. Only a versioned
/// capsule has flags.
void mark_as_copied(const nb::capsule& capsule) {
  struct VersionedHeader {
    std::uint32_t major;
    std::uint32_t minor;
    void* context;
    void (*deleter)(VersionedHeader*);
    std::uint64_t flags;
  };
  constexpr std::uint64_t is_copied = 2;
  if (std::string_view(capsule.name()) == "dltensor_versioned") {
    static_cast<VersionedHeader*>(capsule.data())->flags |= is_copied;
  }
}

}  // namespace

void bind_memory(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(share_bytes)}, {}}};
  nb::class_<Tensor>(module, "Dense", nb::type_slots(slots.data()))
      .def_static("borrow", borrow_memory)
      .def_static("from_strings", Tensor::from_strings)
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("shape", &Tensor::shape)
      .def("strings", strings_of)
      .def("export_dlpack", export_dlpack, nb::rv_policy::reference);
  module.def("import_dlpack", import_dlpack);
  module.def("mark_as_copied", mark_as_copied);
}

}  // namespace tenon::python
