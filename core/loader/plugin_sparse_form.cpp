// The host's side of tenon_sparse_call.
#include "core/loader/plugin_sparse_form.hpp"

#include <algorithm>
#include <deque>
#include <vector>

#include "core/loader/abi_tables.hpp"
#include "core/loader/builder_view.hpp"
#include "core/ops/definition.hpp"

namespace tenon {
namespace {

static_assert(static_cast<int>(StorageKind::dense) == TENON_STORAGE_DENSE &&
              static_cast<int>(StorageKind::csr) == TENON_STORAGE_CSR &&
              static_cast<int>(StorageKind::row_sparse) == TENON_STORAGE_ROW_SPARSE);

class SparseCallView : public tenon_sparse_call {
 public:
  SparseCallView(const SparseNode& call, const tenon_host& host)
      : tenon_sparse_call{sizeof(tenon_sparse_call), &node_view_, nullptr, &builder_view_, store_output},
        call_(call),
        node_view_(call.node, call.node.facts, views_of(call.node.inputs), views_of(call.node.outputs), &host),
        builder_view_(call.builder, call.node.outputs),
        results_(call.node.outputs.size()) {
    for (const Components& input : call.inputs) {
      tables_.push_back({sizeof(tenon_components), static_cast<tenon_storage>(input.storage), view_of(input.values),
                         view_of(input.indices), view_of(input.offsets)});
      table_pointers_.push_back(input.values != no_value ? &tables_.back() : nullptr);
    }
    inputs = table_pointers_.data();
  }

  const std::vector<Components>& results() const { return results_; }

 private:
  const tenon_tensor* view_of(ValueId value) {
    return value != no_value ? &views_.emplace_back(call_.builder.type(value), value) : nullptr;
  }

  std::vector<const tenon_tensor*> views_of(const std::vector<ValueId>& values) {
    std::vector<const tenon_tensor*> views;
    views.reserve(values.size());
    for (const ValueId value : values) {
      views.push_back(view_of(value));
    }
    return views;
  }

  ValueId value_of(const tenon_tensor* tensor) const {
    const ValueId value = tensor != nullptr ? TensorView::of(tensor).value() : no_value;
    if (std::ranges::find(call_.node.outputs, value) != call_.node.outputs.end()) {
      invalid("an output of the call cannot be a component of a result");
    }
    return value;
  }

  static tenon_status store_output(tenon_sparse_call* call, std::uint64_t output, const tenon_components* components,
                                   tenon_error* error) {
    auto& self = *static_cast<SparseCallView*>(call);
    return kit::guard(error, [&] {
      const tenon_components table = copy_table("tenon_components", components, &tenon_components::offsets);
      if (output >= self.results_.size()) {
        invalid("it sets output {}, but the call has {}", output, self.results_.size());
      }
      if (table.storage < TENON_STORAGE_DENSE || table.storage > TENON_STORAGE_ROW_SPARSE) {
        invalid("there is no storage with the number {}", table.storage);
      }
      self.results_[output] = {static_cast<StorageKind>(table.storage), self.value_of(table.values),
                               self.value_of(table.indices), self.value_of(table.offsets)};
    });
  }

  const SparseNode& call_;
  std::deque<TensorView> views_;
  NodeView node_view_;
  BuilderView builder_view_;
  std::deque<tenon_components> tables_;
  std::vector<const tenon_components*> table_pointers_;
  std::vector<Components> results_;
};

}  // namespace

SparseForm sparse_form_from_abi(const tenon_sparse_form* table, const std::string& plugin, const tenon_host& host) {
  const tenon_sparse_form form = copy_table("tenon_sparse_form", table, &tenon_sparse_form::lower);
  require_slots("a sparse form", {{"op", form.op}, {"lower", form.lower}});
  if (form.revision < 1) {
    invalid("the revision of the sparse form of {} must be at least 1, got {}", form.op, form.revision);
  }
  const auto lower = [user = form.user, slot = form.lower, &host](const SparseNode& call) -> Lowered {
    SparseCallView view(call, host);
    try {
      call_plugin([&](tenon_error* error) { return slot(user, &view, error); });
    } catch (const Error& fault) {
      if (fault.status() != Status::unsupported) {
        throw;
      }
      return std::nullopt;
    }
    return view.results();
  };
  return {domain_from_abi(form.domain), form.op, lower, plugin, form.revision};
}

}  // namespace tenon
