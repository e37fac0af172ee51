// Forwards the calls of tenon_builder_api to a Builder.
#include "core/loader/builder_view.hpp"

#include <utility>

#include "core/loader/abi_tables.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {

struct BuilderView::Slots {
  static tenon_status constant(tenon_builder* builder, tenon_dtype dtype, std::int64_t rank, const std::int64_t* shape,
                               const void* data, const tenon_tensor** result, tenon_error* error) {
    auto& self = *static_cast<BuilderView*>(builder);
    return kit::guard(error, [&] {
      require_slots("a new constant", {{"result", result}});
      *result = self.view_of(self.builder_.constant(constant_from_abi(dtype, rank, shape, data)));
    });
  }

  static tenon_status node(tenon_builder* builder, const char* domain, const char* op, std::uint64_t input_count,
                           const tenon_tensor* const* inputs, std::uint64_t attribute_count,
                           const tenon_attribute* const* attributes, std::uint64_t output_count,
                           const tenon_tensor** outputs, tenon_error* error) {
    auto& self = *static_cast<BuilderView*>(builder);
    return kit::guard(error, [&] {
      require_slots("a new node", {{"op", op}, {"outputs", outputs}});
      Node added{.domain = domain_from_abi(domain), .op = op};
      for (const tenon_tensor* input : array_from_abi("a new node", "inputs", inputs, input_count)) {
        added.inputs.push_back(input != nullptr ? self.readable(input) : no_value);
      }
      for (const tenon_attribute* entry : array_from_abi("a new node", "attributes", attributes, attribute_count)) {
        const tenon_attribute attribute = copy_attribute_table(entry);
        added.attributes.set(attribute.name, attribute_from_abi(attribute));
      }
      try {
        for (const ValueId value : self.builder_.add(std::move(added), output_count)) {
          *outputs++ = self.view_of(value);
        }
      } catch (const CannotTell&) {
        self.could_not_tell_ = true;
        unsupported("{} needs a rank or a value that is not known yet", op);
      }
    });
  }

  static tenon_status replace(tenon_builder* builder, const tenon_tensor* old_output, const tenon_tensor* value,
                              tenon_error* error) {
    auto& self = *static_cast<BuilderView*>(builder);
    return kit::guard(error, [&] {
      require_slots("a replacement", {{"old_output", old_output}, {"value", value}});
      const auto entry = self.replacements_.find(TensorView::of(old_output).value());
      if (entry == self.replacements_.end()) {
        invalid("only an output of the old nodes can be replaced");
      }
      if (entry->second != no_value) {
        invalid("an output is replaced twice");
      }
      entry->second = self.readable(value);
    });
  }

  static constexpr tenon_builder_api table{sizeof(tenon_builder_api), constant, node, replace};
};

BuilderView::BuilderView(Builder& builder, std::span<const ValueId> old_values)
    : tenon_builder{sizeof(tenon_builder), &Slots::table}, builder_(builder) {
  for (const ValueId value : old_values) {
    if (value != no_value) {
      replacements_.emplace(value, no_value);
    }
  }
}

ValueId BuilderView::replacement(ValueId old_value) const {
  const auto entry = replacements_.find(old_value);
  return entry != replacements_.end() ? entry->second : no_value;
}

const tenon_tensor* BuilderView::view_of(ValueId value) {
  return value != no_value ? &views_.emplace_back(builder_.type(value), value) : nullptr;
}

ValueId BuilderView::readable(const tenon_tensor* tensor) const {
  const ValueId value = TensorView::of(tensor).value();
  if (value == no_value) {
    invalid("a tensor attribute is no value of the graph: make a constant of it");
  }
  if (replacements_.contains(value)) {
    invalid("the new nodes read a value that the old nodes make");
  }
  return value;
}

}  // namespace tenon
