#include "core/plan/prepared_kernel.hpp"

#include <algorithm>

#include "core/loader/abi_tables.hpp"

namespace tenon {

CreatedKernel::CreatedKernel(Candidate choice, const Node& node, const TypeSource& types, const Host& host)
    : choice_(choice), views_(&host), state_(choice.kernel->table.user) {
  backend().require_usable();
  const tenon_kernel& table = kernel().table;
  if (table.create != nullptr) {
    const tenon_node* view = views_.node(node, types);
    state_ = nullptr;
    call_plugin([&](tenon_error* error) { return table.create(table.user, kernel().instance, view, &state_, error); });
  }
}

CreatedKernel::~CreatedKernel() {
  if (kernel().table.create != nullptr && kernel().table.destroy != nullptr && !backend().is_inherited()) {
    kernel().table.destroy(state_);
  }
}

struct PreparedKernel::Slots {
  static Input* input_at(tenon_preparation* preparation, std::uint64_t input) {
    PreparedKernel& self = of(preparation);
    if (input < self.inputs_.size()) {
      return &self.inputs_[input];
    }
    self.misuse_ = "it names an input that the node does not have";
    return nullptr;
  }

  static bool has_output(tenon_preparation* preparation, std::uint64_t output) {
    PreparedKernel& self = of(preparation);
    if (output >= self.output_layouts_.size()) {
      self.misuse_ = "it names an output that the node does not have";
    }
    return output < self.output_layouts_.size();
  }

  static bool is_sound(tenon_preparation* preparation, const tenon_layout* layout) {
    const bool is_whole =
        layout == nullptr || (layout->size >= offsetof(tenon_layout, convert) + sizeof layout->convert &&
                              layout->name != nullptr && layout->byte_size != nullptr && layout->convert != nullptr);
    if (!is_whole) {
      of(preparation).misuse_ = "it names a layout whose table is short or has a null slot";
    }
    return is_whole;
  }

  static void request_scratch(tenon_preparation* preparation, std::uint64_t bytes) {
    of(preparation).scratch_bytes_ = std::max<std::size_t>(of(preparation).scratch_bytes_, bytes);
  }

  static void allow_in_place(tenon_preparation* preparation, std::uint64_t output, std::uint64_t input) {
    auto& pairs = of(preparation).in_place_;
    // Room was reserved, so that this cannot throw. Dropping a permission is always safe.
    if (has_output(preparation, output) && input_at(preparation, input) != nullptr && pairs.size() < pairs.capacity()) {
      pairs.emplace_back(output, input);
    }
  }

  static void skip_input(tenon_preparation* preparation, std::uint64_t input) {
    // Skipping an optional input that the node leaves out does no harm.
    if (input < of(preparation).inputs_.size()) {
      of(preparation).inputs_[input].is_skipped = true;
    }
  }

  static const tenon_layout* arriving(tenon_preparation* preparation, std::uint64_t input) {
    const std::vector<Input>& inputs = of(preparation).inputs_;
    return input < inputs.size() ? inputs[input].arriving : nullptr;
  }

  static void want(tenon_preparation* preparation, std::uint64_t input, const tenon_layout* layout) {
    if (Input* request = input_at(preparation, input); request != nullptr && is_sound(preparation, layout)) {
      request->wanted = layout;
    }
  }

  static void make(tenon_preparation* preparation, std::uint64_t output, const tenon_layout* layout) {
    if (has_output(preparation, output) && is_sound(preparation, layout)) {
      of(preparation).output_layouts_[output] = layout;
    }
  }

  static constexpr tenon_preparation_api requests{sizeof(tenon_preparation_api), request_scratch, allow_in_place,
                                                  skip_input};
  static constexpr tenon_layouts_api layouts{sizeof(tenon_layouts_api), arriving, want, make};
};

const tenon_layouts_api& layouts_extension() { return PreparedKernel::Slots::layouts; }

PreparedKernel::PreparedKernel(const CreatedKernel& created, const Node& prepared_node,
                               const TypeSource& concrete_types, const Host& host,
                               const std::vector<const tenon_layout*>& arriving)
    : tenon_preparation{sizeof(tenon_preparation), &Slots::requests, nullptr, created.kernel().instance,
                        created.backend().device},
      created_(created),
      views_(&host),
      output_layouts_(prepared_node.outputs.size()) {
  created.backend().require_usable();
  node = views_.node(prepared_node, concrete_types);
  inputs_.reserve(arriving.size());
  for (const tenon_layout* layout : arriving) {
    inputs_.push_back({layout});
  }
  const tenon_kernel& table = created.kernel().table;
  if (table.prepare == nullptr) {
    return;
  }
  in_place_.reserve(inputs_.size() + output_layouts_.size());
  call_plugin([&](tenon_error* error) { return table.prepare(created.state(), this, &prepared_, error); });
  if (misuse_ != nullptr) {
    if (table.release != nullptr) {
      table.release(prepared_);
    }
    failed("the kernel's prepare step is at fault: {}", misuse_);
  }
}

PreparedKernel::~PreparedKernel() {
  const tenon_kernel& table = created_.kernel().table;
  if (table.prepare != nullptr && table.release != nullptr && !created_.backend().is_inherited()) {
    table.release(prepared_);
  }
}

}  // namespace tenon
