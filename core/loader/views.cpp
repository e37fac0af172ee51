// Shows types, attributes and constants through the tables of abi/node.h.
#include "core/loader/views.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <string>
#include <utility>

#include "core/ops/definition.hpp"
#include "shape_inference/condition.hpp"
#include "shape_inference/fail.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

const Constant* constant_of(const tenon_tensor* tensor) {
  return tensor != nullptr ? TensorView::of(tensor).type().constant.get() : nullptr;
}

const tenon_attribute* attribute(const tenon_node* node, const char* name) {
  for (const tenon_attribute& entry : NodeView::of(node).attributes()) {
    if (name != nullptr && std::strcmp(entry.name, name) == 0) {
      return &entry;
    }
  }
  return nullptr;
}

const tenon_attribute* attribute_at(const tenon_node* node, std::uint64_t index) {
  const std::span<const tenon_attribute> entries = NodeView::of(node).attributes();
  return index < entries.size() ? &entries[index] : nullptr;
}

tenon_status constant(const tenon_node* /*node*/, const tenon_tensor* tensor, const void** elements,
                      tenon_error* error) {
  const Constant* held = constant_of(tensor);
  if (held == nullptr) {
    return error->report(error, TENON_UNSUPPORTED, "an operand must be a constant");
  }
  return kit::guard(error, [&] { *elements = held->data(); });
}

const void* constant_unaligned(const tenon_node* /*node*/, const tenon_tensor* tensor) {
  const Constant* elements = constant_of(tensor);
  return elements != nullptr ? elements->unaligned_data() : nullptr;
}

void evict(const tenon_node* /*node*/, const tenon_tensor* tensor, std::uint64_t offset, std::uint64_t bytes) {
  const Constant* elements = constant_of(tensor);
  if (elements != nullptr && offset < elements->byte_size()) {
    elements->evict(offset, std::min<std::uint64_t>(bytes, elements->byte_size() - offset));
  }
}

const tenon_dim* dim(const tenon_node* /*node*/, const tenon_tensor* tensor, std::int64_t axis) {
  if (tensor == nullptr) {
    return nullptr;
  }
  const std::optional<Shape>& shape = TensorView::of(tensor).type().shape;
  if (!shape || axis < 0 || std::cmp_greater_equal(axis, shape->size())) {
    return nullptr;
  }
  return handle_of((*shape)[axis]);
}

std::int32_t same_dim(const tenon_dim* left, const tenon_dim* right) {
  if (left == nullptr || right == nullptr) {
    return 0;
  }
  try {
    return dim_of(left) == dim_of(right) || proves(equal(dim_of(left), dim_of(right))) ? 1 : 0;
  } catch (const std::exception&) {
    return 0;  // An overflow in the proof means only that the host cannot tell.
  }
}

void dim_bounds(const tenon_dim* size, std::int64_t* lowest, std::int64_t* highest) {
  const Interval range = size != nullptr ? dim_of(size).bounds() : Interval{};
  *lowest = range.low;
  *highest = range.high;
}

constexpr tenon_node_api node_api{
    sizeof(tenon_node_api), attribute, attribute_at, constant, constant_unaligned, evict, dim, same_dim, dim_bounds,
};

}  // namespace

TensorView::TensorView(const ValueType& type, ValueId value, bool is_result)
    : tenon_tensor{}, type_(type), value_(value) {
  size = sizeof(tenon_tensor);
  dtype = static_cast<tenon_dtype>(type.dtype);
  flags = (type.constant ? TENON_TENSOR_CONSTANT : 0) | (is_result ? TENON_TENSOR_RESULT : 0);
  rank = TENON_UNKNOWN;
  if (type.shape) {
    sizes_.reserve(type.shape->size());
    for (const Dim& extent : *type.shape) {
      sizes_.push_back(extent.is_constant() ? extent.constant() : TENON_UNKNOWN);
    }
    rank = static_cast<std::int64_t>(sizes_.size());
    shape = sizes_.data();
  }
}

void TensorView::resize(std::span<const std::int64_t> sizes) {
  if (sizes.size() != sizes_.size()) {
    failed("a view of rank {} cannot take {} sizes", sizes_.size(), sizes.size());
  }
  std::ranges::copy(sizes, sizes_.begin());
  std::ranges::copy(sizes, type_.shape.value().begin());
}

/// Points into the node's attributes and copies only the facts, which keeps a view to a few allocations.
/// Each store is reserved in full before anything points into it.
class NodeView::AttributeTable {
 public:
  AttributeTable(const Attributes& attributes, std::span<const Fact> facts) {
    reserve(attributes, facts);
    for (const Fact& fact : facts) {
      if (std::ranges::all_of(fact.values, &Dim::is_constant)) {
        add(fact);
      }
    }
    for (const auto& [key, value] : attributes) {
      if (std::ranges::find(facts, key, &Fact::name) == facts.end()) {
        add(key, value);
      }
    }
  }

  std::span<const tenon_attribute> entries() const { return entries_; }

 private:
  template <typename T>
  static std::size_t count_of(const Attribute& value) {
    const std::vector<T>* values = value.values<T>();
    return values != nullptr ? values->size() : 0;
  }

  void reserve(const Attributes& attributes, std::span<const Fact> facts) {
    std::size_t letters = 0;
    std::size_t numbers = 0;
    for (const Fact& fact : facts) {
      letters += fact.name.size() + 1;
      numbers += fact.values.size();
    }
    std::size_t entries = facts.size();
    std::size_t strings = 0;
    std::size_t tensors = 0;
    for (const auto& [key, value] : attributes) {
      ++entries;
      strings += count_of<std::string>(value);
      tensors += count_of<ConstantPtr>(value);
    }
    entries_.reserve(entries);
    names_.reserve(letters);
    numbers_.reserve(numbers);
    strings_.reserve(strings);
    tensors_.reserve(tensors);
  }

  void add(const Fact& fact) {
    entries_.push_back({
        .size = sizeof(tenon_attribute),
        .name = names_.data() + names_.size(),
        .kind = fact.is_list ? TENON_ATTRIBUTE_INTS : TENON_ATTRIBUTE_INT,
        .count = fact.values.size(),
        .ints = numbers_.data() + numbers_.size(),
    });
    names_.append(fact.name.c_str(), fact.name.size() + 1);
    for (const Dim& value : fact.values) {
      numbers_.push_back(value.constant());
    }
  }

  void add(const std::string& key, const Attribute& value) {
    tenon_attribute entry{.size = sizeof(tenon_attribute), .name = key.c_str(), .kind = value.kind()};
    if (const auto* integers = value.values<std::int64_t>()) {
      entry.count = integers->size();
      entry.ints = integers->data();
    } else if (const auto* floats = value.values<float>()) {
      entry.count = floats->size();
      entry.floats = floats->data();
    } else if (const auto* texts = value.values<std::string>()) {
      entry.count = texts->size();
      entry.strings = strings_.data() + strings_.size();
      for (const std::string& text : *texts) {
        strings_.push_back({text.c_str(), text.size()});
      }
    } else if (const auto* constants = value.values<ConstantPtr>()) {
      entry.count = constants->size();
      entry.tensors = tensors_.data() + tensors_.size();
      for (const ConstantPtr& elements : *constants) {
        auto& view = views_.emplace_back(std::make_unique<TensorView>(ValueType::of(elements), no_value));
        view->data = const_cast<void*>(elements->data());
        tensors_.push_back(view.get());
      }
    }
    entries_.push_back(entry);
  }

  std::vector<tenon_attribute> entries_;
  std::string names_;
  std::vector<std::int64_t> numbers_;
  std::vector<tenon_string> strings_;
  std::vector<const tenon_tensor*> tensors_;
  std::vector<std::unique_ptr<TensorView>> views_;
};

NodeView::NodeView(const Node& node, std::span<const Fact> facts, std::vector<const tenon_tensor*> input_views,
                   std::vector<const tenon_tensor*> output_views, const tenon_host* owner_host,
                   std::vector<const tenon_node*> member_views)
    : tenon_node{},
      node_(node),
      inputs_(std::move(input_views)),
      outputs_(std::move(output_views)),
      members_(std::move(member_views)) {
  set_facts(facts);
  size = sizeof(tenon_node);
  api = &node_api;
  host = owner_host;
  name = node.name.c_str();
  domain = node.domain.c_str();
  op = node.op.c_str();
  revision = node.definition != nullptr ? node.revision : 0;
  input_count = inputs_.size();
  inputs = inputs_.data();
  output_count = outputs_.size();
  outputs = outputs_.data();
  member_count = members_.size();
  members = members_.data();
}

NodeView::~NodeView() = default;

void NodeView::set_facts(std::span<const Fact> facts) {
  if (!facts.empty() || node_.attributes.begin() != node_.attributes.end()) {
    attributes_ = std::make_unique<AttributeTable>(node_.attributes, facts);
  }
}

std::span<const tenon_attribute> NodeView::attributes() const {
  return attributes_ ? attributes_->entries() : std::span<const tenon_attribute>();
}

}  // namespace tenon
