// A guess at a valid node of any operator, a private one too. Inference says which sizes it needs.
#pragma once

#include <map>
#include <optional>

#include "cli/plugin_check/trial.hpp"
#include "core/infer/static_inferer.hpp"

namespace tenon::cli {

inline bool is_private(const Definition& definition) {
  return !definition.plugin.empty() && definition.plugin != contrib_plugin;
}

struct Sketch {
  struct Input {
    const Operand* operand = nullptr;
    /// `none` if it is omitted.
    DType dtype = DType::none;
    std::vector<DeclaredSize> shape;
    /// Set if the rule reads it.
    ConstantPtr constant;
  };

  /// That of the first input, which the others may share.
  std::int64_t rank = 0;
  bool shares_sizes = false;
  /// By type variable.
  std::map<std::string, DType> types;
  std::vector<Input> inputs;
  Attributes attributes;
  std::size_t output_count = 0;

  std::size_t fed_count() const;
};

/// Draws sketches and feeds for one operator, from a fixed seed.
class Sketcher {
 public:
  Sketcher(const Definition& definition, const OpRegistry& registry) : definition_(definition), registry_(registry) {}

  Sketch guess();
  /// With nothing optional, and in float32 where it can be. With `is_uniform`, all inputs have one shape.
  Sketch guess_plain(std::int64_t rank, bool is_uniform);
  Sketch::Input pick_input(Sketch& sketch, const Operand& operand);
  /// Values other than the sketch's, for a pairwise cover.
  std::vector<Attribute> alternatives(const Sketch& sketch, const AttributeSchema& schema);

  /// These three give a trial with no feeds if they find the sketch invalid. This one has a feed for each pool of sizes
  /// that suits it.
  Trial trial_of(const Sketch& sketch, std::span<const Integers> pools, double scale = 1);
  /// Takes one of its open sizes, counted from the innermost, through every remainder.
  Trial sweep_of(const Sketch& sketch, std::size_t open_size);
  /// Makes the innermost one long.
  Trial long_trial_of(const Sketch& sketch);

 private:
  using Solver = std::function<std::vector<Feed>(const TypedGraph&)>;

  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  DType pick_type(Sketch& sketch, const Operand& operand);
  std::optional<Attribute> pick_attribute(const AttributeSchema& schema);
  void fill_in(Sketch& sketch);

  Trial solved(const Sketch& sketch, const Solver& solve) const;
  Integers draw_bindings(const TypedGraph& typed, const Integers& pool);
  std::optional<Feed> feed_for(const TypedGraph& typed, Integers bindings, std::int64_t most_elements,
                               Distribution distribution);
  std::vector<Feed> feeds_along(const TypedGraph& typed, std::size_t open_size, std::span<const std::int64_t> sizes);

  const Definition& definition_;
  const OpRegistry& registry_;
  Random random_{3};
  /// How the guess that is under way leans.
  bool is_plain_ = false;
  bool is_uniform_ = false;
};

}  // namespace tenon::cli
