// Forwards the calls of tenon_rule_api to a Rule, and trusts none of their arguments.
#include "core/loader/rule_view.hpp"

#include <deque>
#include <exception>
#include <map>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/loader/abi_tables.hpp"
#include "core/loader/views.hpp"
#include "shape_inference/fail.hpp"

namespace tenon {
namespace {

/// Far more than any model has, so that a rank that was never set is caught before it is read.
constexpr std::int64_t largest_rank = 1 << 16;

/// Requirements are format strings, and a plugin's text is not.
std::string without_braces(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '{' || letter == '}'; });
  return text;
}

class RuleView : public tenon_rule {
 public:
  RuleView(const Definition& definition, const tenon_node& shown, Rule& rule)
      : tenon_rule{sizeof(tenon_rule), &slots, &shown},
        definition_(definition),
        rule_(rule),
        outputs_(shown.output_count) {
    for (const tenon_tensor* input : std::span(shown.inputs, shown.input_count)) {
      for (std::int64_t axis = 0; input != nullptr && axis < input->rank; ++axis) {
        handles_.insert(shown.api->dim(&shown, input, axis));
      }
    }
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      outputs_[output].has_dtype = shown.outputs[output]->dtype != TENON_DTYPE_NONE;
    }
  }

  void throw_first_fault() const {
    if (fault_) {
      std::rethrow_exception(fault_);
    }
  }

  void require_every_output() const {
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (!outputs_[output].has_shape && !definition_.is_data_dependent) {
        nonsense(fmt::format("gave output {} no shape", output));
      }
      if (!outputs_[output].has_dtype) {
        nonsense(fmt::format("gave output {} no element type, and the signature settles none", output));
      }
    }
  }

 private:
  struct Output {
    bool has_shape = false;
    bool has_dtype = false;
  };

  /// The C function for a method. It keeps the first fault, and does nothing after one.
  template <auto Method, typename Result, typename... Arguments>
  static Result slot(tenon_rule* rule, Arguments... arguments) {
    auto& self = *static_cast<RuleView*>(rule);
    try {
      if (!self.fault_) {
        return (self.*Method)(arguments...);
      }
    } catch (...) {
      self.fault_ = std::current_exception();
    }
    return Result();
  }

  std::string blame(std::string_view deed) const {
    return fmt::format("the shape rule of plugin \"{}\" {}", definition_.plugin, deed);
  }
  [[noreturn]] void nonsense(std::string_view deed) const { throw Error(Status::failed, blame(deed)); }

  const tenon_dim* keep(Dim value) { return *handles_.insert(handle_of(sizes_.emplace_back(std::move(value)))).first; }

  const Dim& read(const tenon_dim* handle) const {
    if (handle == nullptr) {
      nonsense("used a null size");
    }
    if (!handles_.contains(handle)) {
      nonsense("used a size that the host did not give it in this call");
    }
    return dim_of(handle);
  }

  const Operand& input_operand(std::uint64_t input) const {
    if (!rule_.has_input(input)) {
      nonsense(fmt::format("read input {}, which the node does not have", input));
    }
    return *definition_.signature.input(input);
  }

  /// Whether the node has the output. The rule may describe an optional one that it lacks.
  bool has_output(std::uint64_t output) const {
    if (definition_.signature.output(output) == nullptr) {
      nonsense(fmt::format("set output {}, which the signature does not have", output));
    }
    return output < outputs_.size();
  }

  const tenon_dim* number(std::int64_t value) { return keep(value); }

  const tenon_dim* input_dim(std::uint64_t input, std::int64_t axis) {
    const Operand& operand = input_operand(input);
    const std::int64_t rank = rule_.rank(input);
    if (axis < -rank || axis >= rank) {
      invalid("{} has rank {}, so it has no axis {}", operand.name, rank, axis);
    }
    return keep(rule_.shape(input)[axis < 0 ? axis + rank : axis]);
  }

  const tenon_dim* input_element(std::uint64_t input, std::uint64_t index) {
    const Operand& operand = input_operand(input);
    if (!operand.is_read_by_rule || !(is_integer(rule_.dtype(input)) || rule_.dtype(input) == DType::boolean)) {
      nonsense(fmt::format("read the elements of {}, which is no integer input marked with !", operand.name));
    }
    const auto [entry, is_new] = elements_.try_emplace(input);
    if (is_new) {
      entry->second = rule_.values(input);
    }
    if (index >= entry->second.size()) {
      invalid("{} has {} elements, so it has no element {}", operand.name, entry->second.size(), index);
    }
    return keep(entry->second[index]);
  }

  const tenon_dim* apply(tenon_dim_op op, const tenon_dim* left_handle, const tenon_dim* right_handle) {
    const Dim& left = read(left_handle);
    const Dim& right = read(right_handle);
    if (op == TENON_DIM_FLOOR_DIVIDE || op == TENON_DIM_MODULO) {
      rule_.require(either(at_least(right, 1), at_most(right, -1)), "cannot divide {} by {}", {left, right});
    }
    switch (op) {
      case TENON_DIM_ADD: return keep(left + right);
      case TENON_DIM_SUBTRACT: return keep(left - right);
      case TENON_DIM_MULTIPLY: return keep(left * right);
      case TENON_DIM_FLOOR_DIVIDE: return keep(floor_divide(left, right));
      case TENON_DIM_MODULO: return keep(modulo(left, right));
      case TENON_DIM_MIN: return keep(min(left, right));
      case TENON_DIM_MAX: return keep(max(left, right));
      case TENON_DIM_BROADCAST: return keep(rule_.broadcast(left, right));
      default: nonsense(fmt::format("used the unknown operation {}", op));
    }
  }

  const tenon_dim* unknown(const tenon_dim* upper_bound) {
    if (!definition_.is_data_dependent) {
      nonsense("left a size unknown, but the operator is not TENON_OP_DATA_DEPENDENT");
    }
    return keep(upper_bound != nullptr ? rule_.unknown(read(upper_bound)) : rule_.unknown());
  }

  void require(const char* what, const tenon_dim* left, tenon_relation relation, const tenon_dim* right) {
    const std::string subject = without_braces(text_from_abi(what, "sizes"));
    switch (relation) {
      case TENON_EQUAL: rule_.require_equal(subject, read(left), read(right)); break;
      case TENON_AT_MOST: rule_.require_at_most(subject, read(left), read(right)); break;
      case TENON_AT_LEAST: rule_.require_at_least(subject, read(left), read(right)); break;
      default: nonsense(fmt::format("used the unknown relation {}", relation));
    }
  }

  void set_shape(std::uint64_t output, std::int64_t rank, const tenon_dim* const* dims) {
    if (rank < 0 || rank > largest_rank) {
      nonsense(fmt::format("gave output {} the rank {}", output, rank));
    }
    if (rank > 0 && dims == nullptr) {
      nonsense(fmt::format("gave output {} the rank {} and no sizes", output, rank));
    }
    if (!has_output(output)) {
      return;
    }
    const std::string if_negative = blame(fmt::format("gave output {} the negative size {{}}", output));
    Shape shape;
    for (const tenon_dim* handle : std::span(dims, static_cast<std::size_t>(rank))) {
      const Dim& extent = shape.emplace_back(read(handle));
      rule_.require(at_least(extent, 0), if_negative, {extent});
    }
    rule_.set_shape(output, std::move(shape));
    outputs_[output].has_shape = true;
  }

  void set_dtype(std::uint64_t output, tenon_dtype number) {
    const std::optional<DType> dtype = dtype_from_number(number);
    if (!dtype) {
      nonsense(fmt::format("gave output {} the unknown element type {}", output, number));
    }
    if (!has_output(output)) {
      return;
    }
    if (!allows_output(definition_.signature, *node, output, *dtype)) {
      nonsense(fmt::format("gave output {} the element type {}, which the signature rules out", output, *dtype));
    }
    rule_.set_dtype(output, *dtype);
    outputs_[output].has_dtype = true;
  }

  static const tenon_rule_api slots;

  const Definition& definition_;
  Rule& rule_;
  std::vector<Output> outputs_;
  std::deque<Dim> sizes_;
  std::unordered_set<const tenon_dim*> handles_;
  std::map<std::uint64_t, std::vector<Dim>> elements_;
  std::exception_ptr fault_;
};

const tenon_rule_api RuleView::slots{
    .size = sizeof(tenon_rule_api),
    .number = slot<&RuleView::number>,
    .input_dim = slot<&RuleView::input_dim>,
    .input_element = slot<&RuleView::input_element>,
    .apply = slot<&RuleView::apply>,
    .unknown = slot<&RuleView::unknown>,
    .require = slot<&RuleView::require>,
    .set_shape = slot<&RuleView::set_shape>,
    .set_dtype = slot<&RuleView::set_dtype>,
};

}  // namespace

bool allows_output(const Signature& signature, const tenon_node& node, std::size_t output, DType dtype) {
  const auto settled = static_cast<DType>(node.outputs[output]->dtype);
  return settled != DType::none ? settled == dtype : signature.output(output)->types.contains(dtype);
}

void run_plugin_rule(const tenon_definition& table, const Definition& definition, const tenon_node& node, Rule& rule) {
  RuleView view(definition, node, rule);
  try {
    call_plugin([&](tenon_error* error) { return table.infer(table.user, &view, error); });
  } catch (const Error&) {
    view.throw_first_fault();  // What the rule reports after a sticky fault only follows from it.
    throw;
  }
  view.throw_first_fault();
  view.require_every_output();
}

}  // namespace tenon
