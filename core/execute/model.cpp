#include "core/execute/model.hpp"

#include <algorithm>

#include "core/execute/pruning.hpp"
#include "core/graph/suggestion.hpp"
#include "core/loader/supervisor.hpp"
#include "core/plan/placement_review.hpp"

namespace tenon {
namespace {

ValueInfo describe(const std::string& name, const ValueType& type, const SymbolTable& symbols) {
  ValueInfo info{name, type.dtype, std::nullopt, type.is_sequence, type.is_optional};
  info.key_dtype = type.key_dtype;
  if (type.shape) {
    info.shape.emplace();
    for (const Dim& size : *type.shape) {
      SizeInfo& described = info.shape->emplace_back();
      if (size.is_constant() ? size.constant() >= 0 : symbols.is_expressible(size)) {
        described = {size.is_constant() ? std::optional(size.constant()) : std::nullopt, size.to_string()};
      }
    }
  }
  return info;
}

std::optional<std::vector<SizeInfo>> declared_shape_of(const GraphValue& value) {
  if (!value.declared || !value.declared->shape) {
    return std::nullopt;
  }
  std::vector<SizeInfo> shape;
  for (const DeclaredSize& size : *value.declared->shape) {
    shape.push_back({size.number, size.number ? std::to_string(*size.number) : size.label + size.placeholder});
  }
  return shape;
}

/// Constant folding runs through the host's backends, by the same path as any call.
std::vector<ConstantPtr> evaluate(const std::shared_ptr<const Platform>& platform, Graph graph) {
  const auto compiled = std::make_shared<Compiled>();
  const Inference inference{platform->plugins.operators(), compiled->symbols, nullptr, platform->config.limits};
  const PassSwitches no_passes = PassSwitches::all_off();
  std::vector<Value> outputs(graph.outputs.size());
  compiled->main = std::make_unique<Schedule>(
      std::move(graph), CompileSettings{platform->config, inference, platform->host_policy, no_passes},
      compiled->schedule_count);
  Workspace workspace(platform);
  Executor(compiled, workspace).run({}, outputs, std::vector<bool>(outputs.size()));

  struct Result final : ConstantSource {
    explicit Result(Tensor computed) : tensor(std::move(computed)) {}
    Tensor tensor;
  };
  std::vector<ConstantPtr> constants;
  for (const Value& output : outputs) {
    const Tensor& tensor = output.tensor();
    constants.push_back(std::make_shared<Constant>(tensor.dtype(), tensor.shape(),
                                                   static_cast<const std::byte*>(tensor.data()),
                                                   std::make_shared<Result>(tensor)));
  }
  return constants;
}

Variant with_all_outputs(Variant variant) {
  variant.chosen.clear();
  return variant;
}

}  // namespace

std::shared_ptr<const Compiled> compile_typed(const std::shared_ptr<const Platform>& platform,
                                              const PlacementPolicy& policy, TypedGraph typed, const Variant& variant) {
  auto compiled = std::make_shared<Compiled>();
  compiled->variant = variant;
  compiled->feed_types = std::move(typed.feed_types);
  compiled->is_ignored = variant.chosen.empty() ? std::vector<bool>() : unread_inputs(typed.graph);
  compiled->assumptions = std::move(typed.assumptions);
  compiled->symbols = std::move(typed.symbols);
  const Inference inference{platform->plugins.operators(), compiled->symbols,
                            variant.makes_assumptions ? &compiled->assumptions : nullptr, platform->config.limits};
  CompileSettings settings{platform->config, inference, policy, platform->switches, nullptr, platform->progress};
  if (!platform->host_policy.backends().empty()) {
    settings.evaluate = sharing_equal_results([&](Graph graph) { return evaluate(platform, std::move(graph)); });
  }
  compiled->main = std::make_unique<Schedule>(std::move(typed.graph), settings, compiled->schedule_count);
  return compiled;
}

Model::Model(std::shared_ptr<const Platform> platform, Graph source, SourceWriter write_source,
             const PlacementPolicy* policy)
    : platform_(std::move(platform)),
      policy_(policy != nullptr ? policy : &platform_->policy),
      source_(std::move(source)),
      write_source_(std::move(write_source)) {
  TypedGraph typed = typed_source();
  for (const std::string& pattern : platform_->policy.unmatched_patterns(typed.graph)) {
    typed.warnings.push_back(fmt::format("the placement pattern \"{}\" matches no node", pattern));
  }
  for (const std::string& warning : policy == nullptr ? typed.warnings : std::vector<std::string>()) {
    platform_->host.write_log(LogLevel::warning, warning);
  }
  for (std::size_t position = 0; position < source_.inputs.size(); ++position) {
    const GraphValue& input = typed.graph.values[source_.inputs[position]];
    const bool has_default = input.type.constant != nullptr;
    inputs_.push_back(describe(input.name, has_default ? typed.feed_types[position] : input.type, typed.symbols));
    inputs_.back().has_default = has_default;
    inputs_.back().declared_shape = declared_shape_of(source_.values[source_.inputs[position]]);
    input_positions_.emplace(input.name, position);
  }
  for (const ValueId output : source_.outputs) {
    output_positions_.emplace(source_.values[output].name, outputs_.size());
    outputs_.push_back(describe(source_.values[output].name, typed.graph.type(output), typed.symbols));
    outputs_.back().declared_shape = declared_shape_of(source_.values[output]);
  }
  compile_usual(std::move(typed));
  failover_ = std::make_unique<Failover>(*this, *usual_->main);
  if (policy == nullptr && policy_ == &platform_->policy) {
    review_placement(*usual_->main);
  }
}

TypedGraph Model::typed_source() const {
  return infer(source_, platform_->plugins.operators(), platform_->config.dims, {}, platform_->config.limits);
}

void Model::compile_usual(TypedGraph typed) {
  take_full_device();
  try {
    usual_ = compile_typed(platform_, *policy_, std::move(typed), {});
  } catch (const Error& fault) {
    const Backend* full = take_full_device();
    if (full == nullptr || !full->is_optional || std::ranges::count(policy_->backends(), full) == 0) {
      throw;
    }
    log_fallback(*full, fault, platform_->host);
    policy_ = &platform_->policy_without(*policy_, *full);
    compile_usual(typed_source());
  }
}

std::shared_ptr<const Model> Model::placed_by(const PlacementPolicy& policy) const {
  return std::make_shared<Model>(platform_, source_, write_source_, &policy);
}

std::size_t Model::position_in(const Positions& positions, std::string_view name, std::string_view side) {
  if (const auto found = positions.find(name); found != positions.end()) {
    return found->second;
  }
  std::vector<std::string> names;
  std::ranges::transform(positions, std::back_inserter(names), &Positions::value_type::first);
  invalid("the model has no {} named \"{}\"{}", side, name, suggestion(name, names));
}

std::size_t Model::input_position(std::string_view name) const { return position_in(input_positions_, name, "input"); }

std::size_t Model::output_position(std::string_view name) const {
  return position_in(output_positions_, name, "output");
}

void Model::trim() const {
  usual_->main->forget_plans();
  prunings_.clear();
  variants_.clear();
}

Graph Model::source_for(const Variant& variant) const {
  if (!variant.chosen.empty()) {
    return pruned_source(source_for(with_all_outputs(variant)), variant.chosen, platform_->plugins.operators());
  }
  return write_source_ ? write_source_(variant) : source_;
}

Variant Model::variant_for(std::span<const Value> inputs, bool makes_assumptions) const {
  Variant variant{{}, makes_assumptions};
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (is_overridden(position, inputs)) {
      variant.overridden.insert(position);
    }
  }
  return variant;
}

std::shared_ptr<const Compiled> Model::compiled(const Variant& variant) const {
  if (variant == usual_->variant) {
    return usual_;
  }
  if (!variant.chosen.empty() && variant.makes_assumptions) {
    std::shared_ptr<const Compiled> pruned = prunings_.obtain(variant, [&] {
      return prune_compiled(compiled(with_all_outputs(variant)), source_for(variant), variant.chosen,
                            platform_->config.plan_cache_size);
    });
    if (pruned) {
      return pruned;
    }
  }
  return variants_.obtain(variant, [&] {
    return compile_typed(platform_, *policy_,
                         infer(source_for(variant), platform_->plugins.operators(), platform_->config.dims, variant,
                               platform_->config.limits),
                         variant);
  });
}

}  // namespace tenon
