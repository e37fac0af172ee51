// A sparse form, which writes a call on sparse arrays as operators on their components. See abi/sparse.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "tenon/abi/sparse.h"
#include "tenon/kit/builder.hpp"
#include "tenon/kit/node.hpp"
#include "tenon/kit/registry.hpp"
#include "tenon/kit/sparse_pattern.hpp"

namespace tenon::kit {

struct Components {
  tenon_storage storage = TENON_STORAGE_DENSE;
  Tensor values;  ///< Of a dense array, the array itself.
  Tensor indices;
  Tensor offsets;

  static Components dense(Tensor array) { return {TENON_STORAGE_DENSE, array, {}, {}}; }

  bool is_dense() const { return storage == TENON_STORAGE_DENSE; }
  bool is_csr() const { return storage == TENON_STORAGE_CSR; }
  /// The same pattern with other values.
  Components with(Tensor other_values) const { return {storage, other_values, indices, offsets}; }
};

class SparseCall {
 public:
  SparseCall(tenon_sparse_call* call, tenon_error* error) : call_(call), error_(error) {}

  /// Typed as if all were dense.
  Node node() const { return Node(call_->node); }
  Builder builder() const { return {call_->builder, error_}; }

  /// An omitted input is dense, and has no values.
  Components input(std::size_t position) const {
    const tenon_components* given = position < call_->node->input_count ? call_->inputs[position] : nullptr;
    if (given == nullptr) {
      return {};
    }
    return {given->storage, Tensor(given->values), Tensor(given->indices), Tensor(given->offsets)};
  }
  void set_output(std::size_t position, const Components& result) const {
    const tenon_components table{sizeof(tenon_components), result.storage, result.values.raw(), result.indices.raw(),
                                 result.offsets.raw()};
    check(call_->set_output(call_, position, &table, error_), error_);
  }

 private:
  tenon_sparse_call* call_;
  tenon_error* error_;
};

/// For Registry::add. The function sets every output, or declines by calling `unsupported`.
class SparseForm {
 public:
  SparseForm(KernelTarget target, std::function<void(const SparseCall&)> lower)
      : target_(std::move(target)), lower_(std::move(lower)) {}

 private:
  friend class Registry;

  /// A host with no sparse arrays has no use for it.
  tenon_status offer(const tenon_host* host, tenon_registry* registry, tenon_error* error) {
    const auto* api =
        static_cast<const tenon_sparse_api*>(host->extension(host, TENON_SPARSE_EXTENSION, TENON_SPARSE_VERSION));
    const tenon_sparse_form table{
        sizeof(tenon_sparse_form), target_.domain.c_str(), target_.op.c_str(), target_.revision, this, call_lower};
    return api != nullptr ? api->add_form(registry, &table, error) : TENON_OK;
  }

  static tenon_status call_lower(void* user, tenon_sparse_call* call, tenon_error* error) {
    return guard(error, [&] { static_cast<const SparseForm*>(user)->lower_({call, error}); });
  }

  KernelTarget target_;
  std::function<void(const SparseCall&)> lower_;
};

}  // namespace tenon::kit
