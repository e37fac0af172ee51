// A loaded model: its imported graph, and the variants that have been compiled from it.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/execute/executor.hpp"
#include "core/execute/failover.hpp"
#include "tenon/program.hpp"

namespace tenon {

/// How many variants, besides the usual one, a model or a Context keeps. Each has its own packed weights.
inline constexpr std::size_t most_variants = 4;
/// How many choices of outputs keep their plans, of those that share the weights of the whole model.
inline constexpr std::size_t most_prunings = 16;

/// Writes a model's source anew for a variant, with the same inputs and outputs. A source that was derived from
/// inferred types needs that, since they hold for one variant only.
using SourceWriter = std::function<Graph(const Variant&)>;

/// Simplifies and places a typed graph, and creates its kernels. The policy is one of the platform's.
std::shared_ptr<const Compiled> compile_typed(const std::shared_ptr<const Platform>& platform,
                                              const PlacementPolicy& policy, TypedGraph typed, const Variant& variant);

/// Thread-safe.
class Model {
 public:
  /// Compiles the usual variant. `policy` is one of the platform's, and by default the config's own.
  Model(std::shared_ptr<const Platform> platform, Graph source, SourceWriter write_source = {},
        const PlacementPolicy* policy = nullptr);

  /// The same model, compiled for other devices.
  std::shared_ptr<const Model> placed_by(const PlacementPolicy& policy) const;

  const std::shared_ptr<const Platform>& platform() const { return platform_; }
  /// It lacks an optional device that had no room for the model at load.
  const PlacementPolicy& policy() const { return *policy_; }
  const Failover& failover() const { return *failover_; }
  /// As it was imported: not typed, and with every weight.
  const Graph& source() const { return source_; }
  /// Empty if every variant has that source.
  const SourceWriter& source_writer() const { return write_source_; }
  Graph source_for(const Variant& variant) const;
  const std::vector<ValueInfo>& inputs() const { return inputs_; }
  const std::vector<ValueInfo>& outputs() const { return outputs_; }
  /// These throw an Error that suggests a near name.
  std::size_t input_position(std::string_view name) const;
  std::size_t output_position(std::string_view name) const;

  bool is_overridden(std::size_t input, std::span<const Value> inputs) const {
    return inputs_[input].has_default && !inputs[input].is_nothing();
  }
  /// The variant that takes the defaults which these inputs override.
  Variant variant_for(std::span<const Value> inputs, bool makes_assumptions) const;
  std::shared_ptr<const Compiled> compiled(const Variant& variant) const;
  /// Forgets plans, and every variant but the usual one.
  void trim() const;

 private:
  using Positions = std::map<std::string, std::size_t, std::less<>>;

  static std::size_t position_in(const Positions& positions, std::string_view name, std::string_view side);
  TypedGraph typed_source() const;
  void compile_usual(TypedGraph typed);

  std::shared_ptr<const Platform> platform_;
  const PlacementPolicy* policy_;
  Graph source_;
  SourceWriter write_source_;
  std::vector<ValueInfo> inputs_;
  std::vector<ValueInfo> outputs_;
  Positions input_positions_;
  Positions output_positions_;
  std::shared_ptr<const Compiled> usual_;
  std::unique_ptr<const Failover> failover_;
  mutable RecentCache<Variant, std::shared_ptr<const Compiled>> variants_{most_variants};
  /// Null for a choice that needs a variant of its own.
  mutable RecentCache<Variant, std::shared_ptr<const Compiled>> prunings_{most_prunings};
};

}  // namespace tenon
