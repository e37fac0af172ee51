#include "cli/plugin_check/gradient_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "cli/elements.hpp"
#include "cli/plugin_check/runs.hpp"
#include "cli/plugin_check/saved_case.hpp"
#include "cli/plugin_check/trial.hpp"
#include "core/execute/handles.hpp"
#include "core/report/table.hpp"
#include "tenon/gradients.hpp"

namespace tenon::cli {
namespace {

/// Large enough for float32, which is all that most kernels take.
constexpr double difference_step = 1.0 / 256;
constexpr double gradient_tolerance = 0.01;
constexpr std::size_t most_probed_elements = 16;
constexpr std::int64_t most_source_elements = 1024;

bool holds_floats(const Value& value) { return value.is_tensor() && is_float(value.tensor().dtype()); }

bool is_too_coarse(const Value& value) { return holds_floats(value) && bits_of(value.tensor().dtype()) < 32; }

void set_element(const Tensor& tensor, std::size_t index, double value) {
  if (tensor.dtype() == DType::float32) {
    tensor.values<float>()[index] = static_cast<float>(value);
  } else {
    tensor.values<double>()[index] = value;
  }
}

/// A slope by finite differences, and how far off it may be: by rounding, by curvature, or at a kink.
struct Slope {
  double value = 0;
  double uncertainty = 0;
};

/// An operator at one point, with a random seed for each output of floats.
class GradientPoint {
 public:
  GradientPoint(const Program& program, Feed feed, std::vector<Value> outputs, Random& random)
      : program_(program), context_(program.make_context()), feed_(std::move(feed)), outputs_(std::move(outputs)) {
    for (const Value& output : outputs_) {
      seeds_.push_back(holds_floats(output)
                           ? as_tensor(random_elements(output.tensor().dtype(), output.tensor().shape(), random))
                           : Tensor());
    }
  }

  Feed feed_with_seeds() const {
    Feed all = feed_;
    std::ranges::copy_if(seeds_, std::back_inserter(all), holds_floats);
    return all;
  }

  /// Nothing where the operator refuses the moved input, or changes its outputs' shapes.
  std::optional<Slope> slope(std::size_t input, std::size_t index) {
    const std::optional<Slope> above = one_sided(input, index, difference_step);
    const std::optional<Slope> below = one_sided(input, index, -difference_step);
    if (!above || !below || !std::isfinite(above->value + below->value)) {
      return std::nullopt;
    }
    return Slope{(above->value + below->value) / 2,
                 std::abs(above->value - below->value) + above->uncertainty + below->uncertainty};
  }

  /// Turns the gradients of all inputs of floats into what they should have been.
  void put_slopes_into(std::span<const Value> gradients) {
    auto gradient = gradients.begin();
    for (std::size_t input = 0; input < feed_.size(); ++input) {
      if (!holds_floats(feed_[input])) {
        continue;
      }
      const Tensor& elements = (gradient++)->tensor();
      for (std::size_t index = 0; std::cmp_less(index, elements.count()); ++index) {
        if (const std::optional<Slope> found = slope(input, index)) {
          set_element(elements, index, found->value);
        }
      }
    }
  }

 private:
  std::optional<Slope> one_sided(std::size_t input, std::size_t index, double step) {
    Feed moved = fresh_copy(feed_);
    set_element(moved[input].tensor(), index, Elements(feed_[input].tensor()).as_double(index) + step);
    const auto outputs = unless_refused(true, [&] { return run_case(context_, program_, moved); });
    if (!outputs || !std::ranges::equal(*outputs, outputs_, {}, type_of, type_of)) {
      return std::nullopt;
    }
    Slope slope;
    for (std::size_t output = 0; output < outputs_.size(); ++output) {
      if (!holds_floats(seeds_[output])) {
        continue;
      }
      const Elements seed(seeds_[output].tensor());
      const Elements before(outputs_[output].tensor());
      const Elements after((*outputs)[output].tensor());
      for (std::int64_t element = 0, count = seeds_[output].tensor().count(); element < count; ++element) {
        if (!before.same_at(element, after)) {
          const double weight = seed.as_double(element) / step;
          slope.value += weight * (after.as_double(element) - before.as_double(element));
          slope.uncertainty +=
              std::abs(weight) * (1 + std::abs(before.as_double(element))) * std::numeric_limits<float>::epsilon();
        }
      }
    }
    return slope;
  }

  const Program& program_;
  Context context_;
  Feed feed_;
  std::vector<Value> outputs_;
  /// By output.
  std::vector<Value> seeds_;
};

class GradientCheck {
 public:
  GradientCheck(const Runtime& runtime, const Announce& announce)
      : runtime_(runtime), registry_(RuntimeAccess::platform(runtime).plugins.operators()), announce_(announce) {}

  bool examine(const Trial& trial) {
    const Feed& first = trial.feeds.front();
    if (trial.kind == Trial::Kind::sweep || trial.kind == Trial::Kind::extreme ||
        std::ranges::none_of(first, holds_floats) || std::ranges::any_of(first, is_too_coarse)) {
      return false;
    }
    announce_(trial.title);
    announce_.model({});
    const auto program = unless_refused(true, [&] { return RuntimeAccess::load(runtime_, trial.graph); });
    const auto gives_floats = [](const ValueInfo& output) { return is_float(output.dtype); };
    if (!program || std::ranges::none_of(program->outputs(), gives_floats)) {
      return false;
    }
    const std::optional<Program> derived = unless_refused(false, [&] { return differentiate(*program); });
    const std::size_t cases_before = case_count_;
    for (const Feed& feed : derived ? std::span(trial.feeds) : std::span<const Feed>()) {
      announce_(title_of(trial.title, feed));
      examine_case(*program, *derived, feed);
    }
    return case_count_ > cases_before;
  }

  Finding finding() const {
    if (case_count_ == 0) {
      return {Finding::Verdict::skipped, "no node in float32 or float64 was found whose outputs have a slope"};
    }
    return {Finding::Verdict::passed, counted(case_count_, "case")};
  }

 private:
  /// Moves each float off the sixteenths, where kinks and ties are likely.
  Feed jittered(const Feed& given) {
    const Feed feed = fresh_copy(given);
    for (const Value& value : feed) {
      for (std::int64_t index = 0; holds_floats(value) && index < value.tensor().count(); ++index) {
        const double shift = static_cast<double>(32 + random_() % 192) / (16 * 256);
        set_element(value.tensor(), index, Elements(value.tensor()).as_double(index) + shift);
      }
    }
    return feed;
  }

  void examine_case(const Program& program, const Program& derived, const Feed& given) {
    if (std::ranges::any_of(given, [](const Value& value) { return value.tensor().count() > most_source_elements; })) {
      return;
    }
    const Feed feed = jittered(given);
    const auto outputs = unless_refused(true, [&] { return run_case(program, feed); });
    if (!outputs || std::ranges::any_of(*outputs, is_too_coarse)) {
      return;
    }
    GradientPoint point(program, feed, *outputs, random_);
    std::optional<std::vector<Value>> results =
        unless_refused(false, [&] { return run_case(derived, point.feed_with_seeds()); });
    std::size_t next_gradient = outputs->size();
    bool has_slope = false;
    for (std::size_t input = 0; results && input < feed.size(); ++input) {
      if (!holds_floats(feed[input])) {
        continue;
      }
      const Tensor& gradient = results->at(next_gradient++).tensor();
      try {
        has_slope = compare(point, input, gradient) || has_slope;
      } catch (const Error& fault) {
        point.put_slopes_into(std::span(*results).subspan(outputs->size()));
        const Graph& graph = RuntimeAccess::model(derived)->source();
        announce_.model(model_file_of(graph, registry_));
        announce_.values(value_files_of(graph, point.feed_with_seeds(), *results));
        throw located("the gradient of " + program.inputs()[input].name, fault);
      }
    }
    case_count_ += has_slope ? 1 : 0;
  }

  /// Returns whether the outputs move with this input at all. If they do not, as for a rounding, any gradient will
  /// do: it may be a straight-through estimator.
  bool compare(GradientPoint& point, std::size_t input, const Tensor& gradient) {
    std::vector<std::size_t> indices(gradient.count());
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::shuffle(indices, random_);
    indices.resize(std::min(indices.size(), most_probed_elements));
    std::map<std::size_t, Slope> slopes;
    double scale = 0;
    for (const std::size_t index : indices) {
      if (const std::optional<Slope> slope = point.slope(input, index)) {
        slopes[index] = *slope;
        scale = std::max(scale, std::abs(slope->value) - slope->uncertainty);
      }
    }
    for (const auto& [index, slope] : slopes) {
      const double got = Elements(gradient).as_double(static_cast<std::int64_t>(index));
      const double allowed = slope.uncertainty + gradient_tolerance * (std::abs(slope.value) + scale / 10);
      // A slope too small for the step to show is no reason to doubt a small gradient.
      if (scale > 0 && !(std::abs(got - slope.value) <= allowed + 1e-4)) {
        invalid("element {} is {:.4g}, but finite differences give {:.4g}", index, got, slope.value);
      }
    }
    return scale > 0;
  }

  const Runtime& runtime_;
  const OpRegistry& registry_;
  const Announce& announce_;
  Random random_{5};
  std::size_t case_count_ = 0;
};

}  // namespace

Finding check_gradient(const Runtime& runtime, const Definition& definition, const Announce& announce) {
  if (!definition.is_pure()) {
    return {Finding::Verdict::skipped, "finite differences need an operator that is a pure function"};
  }
  GradientCheck check(runtime, announce);
  search_trials(definition, RuntimeAccess::platform(runtime).plugins.operators(), Effort::full,
                [&](const Trial& trial) { return check.examine(trial); });
  return check.finding();
}

}  // namespace tenon::cli
