// Takes arrays from one storage to another, and sparse ones from one device to another.
#include <array>

#include "core/eager/sparse/parts.hpp"
#include "core/eager/sparse/plain_calls.hpp"
#include "core/ops/sparse/form.hpp"

namespace tenon {
namespace {

std::vector<Array> results_of(std::string_view domain, std::string_view op, Inputs inputs, std::size_t count = 1,
                              const Attributes& attributes = {}) {
  std::vector<Output> outputs(count);
  call_operator(domain, op, inputs, outputs, attributes);
  std::vector<Array> results;
  results.reserve(count);
  for (Output& output : outputs) {
    results.push_back(std::move(output.array));
  }
  return results;
}

Array list_on(const Device& device, const Integers& values) {
  return constant_array(Constant::from_integers(DType::int64, {std::ssize(values)}, values), device);
}

/// Most devices have no kernels for the components of sparse arrays, so a conversion may go through the host.
template <typename Convert>
Array on_device_or_host(const Device& device, const Convert& convert) {
  const PlainCalls plain;
  try {
    return convert(device);
  } catch (const Error& fault) {
    if (fault.status() != Status::unsupported || ArrayAccess::place(device) == nullptr) {
      throw;
    }
  }
  return convert(ArrayAccess::device(ArrayAccess::session(device), nullptr)).to(device);
}

Array compressed(const Array& dense, StorageKind storage) {
  if (dense.is_sequence()) {
    invalid("a {} array is a tensor, got {}", format_as(storage), dense.type_name());
  }
  require_storable(storage, dense.dtype(), dense.shape());
  return on_device_or_host(dense.device(), [&](const Device& device) {
    const bool is_csr = storage == StorageKind::csr;
    const std::vector<Array> parts =
        results_of(sparse_domain, is_csr ? "ToCsr" : "ToRowSparse", {dense.to(device)}, is_csr ? 3 : 2);
    return sparse_array(storage, dense.shape(), {parts[0], parts[1], is_csr ? parts[2] : Array()});
  });
}

}  // namespace

Array dense_zeros(DType dtype, const Integers& shape, const Device& device) {
  constexpr std::array<std::int64_t, 1> zero_bits{};
  return on_device_or_host(device, [&](const Device& chosen) {
    const Array zero = constant_array(Constant::copy_of(dtype, {}, zero_bits.data()), chosen);
    return results_of("", "Expand", {zero, list_on(chosen, shape)}).front();
  });
}

Array summed_rows(Integers shape, const Array& values, const Array& rows) {
  return on_device_or_host(values.device(), [&](const Device& device) {
    const std::vector<Array> parts =
        results_of(sparse_domain, "SumRows", {values.to(device), rows.to(device)}, 2, {{"size", shape.front()}});
    return sparse_array(StorageKind::row_sparse, shape, {parts[0], parts[1], {}});
  });
}

Array densify(const Array& array) {
  const ArrayState& state = ArrayAccess::state(array);
  if (state.storage == StorageKind::dense) {
    return array;
  }
  const Integers& shape = sparse_shape(state);
  const SparseComponents parts = parts_of(array);
  return on_device_or_host(array.device(), [&](const Device& device) {
    const Array indices = parts.indices.to(device);
    const std::vector<Array> places = parts.offsets
                                          ? results_of(sparse_domain, "CsrCoordinates",
                                                       {indices, parts.offsets.to(device)}, 1, {{"size", shape.back()}})
                                          : results_of("", "Unsqueeze", {indices, list_on(device, {1})});
    const Array zeros = dense_zeros(state.dtype, shape, device);
    return results_of("", "ScatterND", {zeros, places.front(), parts.values.to(device)}).front();
  });
}

Array converted(const Array& array, StorageKind storage) {
  if (ArrayAccess::state(array).storage == storage) {
    return array;
  }
  if (storage == StorageKind::dense) {
    return densify(array);
  }
  return compressed(densify(array), storage);
}

Array sparse_to(const Array& array, const Device& device) {
  const PlainCalls plain;
  const ArrayState& state = ArrayAccess::state(array);
  const auto [values, indices, offsets] = parts_of(array);
  return sparse_array(state.storage, sparse_shape(state),
                      {values.to(device), indices.to(device), offsets ? offsets.to(device) : Array()});
}

void assign_sparse(const Array& target, const Array& source) {
  const PlainCalls plain;
  if (target.is_sequence() || source.is_sequence() || target.dtype() != source.dtype() ||
      target.shape() != source.shape()) {
    invalid("assign needs two tensors of one type and shape, but the target is {} and the source {}",
            target.type_name(), source.type_name());
  }
  const StorageKind storage = ArrayAccess::state(target).storage;
  if (storage == StorageKind::dense) {
    assign(target, densify(source));
  } else {
    // The components must change together or not at all, so the new ones are waited for.
    const Array next = converted(source, storage).to(target.device());
    next.wait();
    share_parts(target, next);
  }
}

}  // namespace tenon
