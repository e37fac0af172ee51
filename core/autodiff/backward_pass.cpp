// Walks the tape from results to variables. It queues calls, and waits only for gradients that accumulate.
#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <utility>

#include "core/autodiff/backward_call.hpp"
#include "core/autodiff/tape.hpp"
#include "core/os/fork_locks.hpp"
#include "tenon/arithmetic.hpp"
#include "tenon/sparse.hpp"

namespace tenon {
namespace {

/// By calls, so that it serves the symbolic sizes of a trace too.
Array filled_like(const Array& array, double number) {
  const Recording paused(false);
  return call("Expand", {scalar_like(array, number), call("Shape", {array})});
}

void require_tracked(std::string_view role, std::size_t position, const Array& array) {
  if (!array) {
    invalid("{} {} is no array", role, position);
  }
  if (!is_tracked(array)) {
    invalid(
        "{} {} ({}) is no variable, and was not recorded as following from one; compute it while recording, from "
        "an array that requires a gradient",
        role, position, array.type_name());
  }
  if (array.is_sequence()) {
    invalid("{} {} is a sequence, which has no gradient", role, position);
  }
}

void check_seed(std::size_t position, const Array& result, const Array& seed) {
  const ValueType wanted = type_of(result);
  const ValueType given = type_of(seed);
  const auto may_be_equal = [](const Dim& left, const Dim& right) { return equal(left, right).decide() != Truth::no; };
  const bool fits = !wanted.shape || !given.shape || std::ranges::equal(*wanted.shape, *given.shape, may_be_equal);
  if (!fits || given.dtype != wanted.dtype || given.is_sequence) {
    invalid("seed {} must be {} like its result, got {}", position, wanted.to_string(), given.to_string());
  }
  if (seed.device() != result.device()) {
    invalid("seed {} must be on {} with its result, and of the same runtime, but is on {}", position,
            result.device().name(), seed.device().name());
  }
}

/// The gradient of one array, as its shares arrive.
struct Sum {
  void add(const Array& share) { total = total ? total + share : share; }

  Array total;
  bool is_source = false;
};

/// A vertex as this pass sees it.
struct Visit {
  std::shared_ptr<Vertex> vertex;
  std::shared_ptr<const TapeEntry> entry;
  std::shared_ptr<VariableState> variable;
  std::vector<Sum> sums;
  bool leads_to_source = false;
};

/// Nothing changes until `finish`.
class BackwardPass {
 public:
  BackwardPass(Inputs results, Inputs seeds, const BackwardOptions& options)
      : options_(options), recording_(options.is_recorded) {
    if (results.empty()) {
      invalid("a backward pass needs a result");
    }
    if (!seeds.empty() && seeds.size() != results.size()) {
      invalid("there must be a seed for each result or none at all, got {} for {}", seeds.size(), results.size());
    }
    for (std::size_t position = 0; position < results.size(); ++position) {
      const Array& result = results[position];
      require_tracked("result", position, result);
      const bool has_seed = !seeds.empty() && seeds[position];
      if (has_seed) {
        check_seed(position, result, seeds[position]);
      }
      explore(origin_of(result).vertex);
      sum_of(origin_of(result)).add(has_seed ? seeds[position] : filled_like(result, 1));
    }
  }

  /// The variables that the results follow from.
  std::vector<Array> variables() const {
    std::vector<Array> arrays;
    for (const Visit& visit : std::views::values(visits_)) {
      if (std::shared_ptr<ArrayState> state = visit.variable ? visit.variable->array.lock() : nullptr) {
        arrays.push_back(ArrayAccess::wrap(std::move(state)));
      }
    }
    return arrays;
  }

  /// `wants_every_variable` counts those too that a freed part of the tape may have led to.
  std::vector<Array> gradients_of(std::span<const Array> sources, bool wants_every_variable) {
    std::uint64_t oldest = wants_every_variable ? 0 : std::numeric_limits<std::uint64_t>::max();
    for (const Array& source : sources) {
      const Origin origin = origin_of(source);
      oldest = std::min(oldest, origin.vertex->order());
      sum_of(origin).is_source = true;
    }
    for (auto& [order, visit] : visits_) {
      const auto is_wanted = [this](const Origin& origin) { return wants(origin); };
      const bool is_freed = !visit.entry && !visit.vertex->is_variable();
      visit.leads_to_source =
          is_freed ? oldest < order : visit.entry && std::ranges::any_of(visit.entry->origins(), is_wanted);
    }
    for (Visit& visit : std::views::values(visits_) | std::views::reverse) {
      if (visit.leads_to_source) {
        step_back(visit);
      }
    }
    std::vector<Array> gradients;
    for (const Array& source : sources) {
      gradients.push_back(delivered(source));
    }
    return gradients;
  }

  void finish() {
    for (Visit& visit : std::views::values(visits_)) {
      if (visit.leads_to_source && !options_.retains_tape && !options_.is_recorded) {
        visit.vertex->free();
      }
    }
  }

 private:
  Visit& visit_of(const std::shared_ptr<Vertex>& vertex) {
    Visit& visit = visits_[vertex->order()];
    if (!visit.vertex) {
      visit.vertex = vertex;
      visit.sums.resize(vertex->output_count());
    }
    return visit;
  }

  Sum& sum_of(const Origin& origin) { return visit_of(origin.vertex).sums[origin.output]; }

  void explore(const std::shared_ptr<Vertex>& start) {
    for (std::vector<std::shared_ptr<Vertex>> pending{start}; !pending.empty();) {
      const std::shared_ptr<Vertex> vertex = std::move(pending.back());
      pending.pop_back();
      if (!vertex || visits_.contains(vertex->order())) {
        continue;
      }
      Visit& visit = visit_of(vertex);
      visit.entry = vertex->entry();
      visit.variable = vertex->variable();
      for (const Origin& origin : visit.entry ? std::span(visit.entry->origins()) : std::span<const Origin>()) {
        pending.push_back(origin.vertex);
      }
    }
  }

  bool wants(const Origin& origin) {
    return origin.vertex && (visit_of(origin.vertex).leads_to_source || sum_of(origin).is_source);
  }

  void step_back(Visit& visit) {
    std::vector<Array> seeds;
    seeds.reserve(visit.sums.size());
    for (Sum& sum : visit.sums) {
      seeds.push_back(sum.is_source ? sum.total : std::move(sum.total));
    }
    if (std::ranges::none_of(seeds, &Array::operator bool)) {
      return;
    }
    if (!visit.entry) {
      invalid(
          "the gradient has reached the result of {}, whose tape an earlier pass has freed; retain the tape in that "
          "pass, or detach the array",
          visit.vertex->maker());
    }
    const std::vector<Origin>& origins = visit.entry->origins();
    std::vector<bool> wanted;
    wanted.reserve(origins.size());
    for (const Origin& origin : origins) {
      wanted.push_back(wants(origin));
    }
    // An array that the call read twice lends its sum to the first of the two.
    std::vector<Array> sums(origins.size());
    for (std::size_t position = 0; position < origins.size(); ++position) {
      if (wanted[position]) {
        sums[position] = std::exchange(sum_of(origins[position]).total, {});
      }
    }
    const std::vector<Array> shares = visit.entry->propagate({visit.vertex, seeds, wanted, options_.is_recorded, sums});
    for (std::size_t position = 0; position < origins.size(); ++position) {
      for (const Array& term : {sums[position], shares[position]}) {
        if (wanted[position] && term) {
          sum_of(origins[position]).add(term);
        }
      }
    }
  }

  /// One array may be the gradient of several, or the caller's seed, so each source gets a snapshot of its own.
  Array delivered(const Array& source) {
    const std::shared_ptr<VariableState> variable = variable_of(source);
    const StorageKind storage = variable ? variable->storage : StorageKind::dense;
    const Array& total = sum_of(origin_of(source)).total;
    if (!total) {
      return storage == StorageKind::dense ? filled_like(source, 0)
                                           : zeros(storage, source.dtype(), source.shape(), source.device());
    }
    const Array stored = to_storage(total, storage);
    return tracked_snapshot(stored, options_.is_recorded ? origin_of(stored) : Origin());
  }

  BackwardOptions options_;
  Recording recording_;
  std::map<std::uint64_t, Visit> visits_;  ///< By order.
};

/// A variable's next gradient, which is worked out before any variable changes.
class Update {
 public:
  Update(const Array& array, Array share)
      : variable_(variable_of(array)), share_(std::move(share)), before_(gradient(array)), after_(combined(before_)) {}

  /// Throws if the sum of an accumulating variable has failed, which would lose the shares of all earlier passes.
  void confirm() const {
    if (variable_->mode == GradientMode::accumulate && !thread_modes().is_deferring) {
      after_.wait();
    }
  }

  void apply() const {
    Array expected = before_;
    // Another thread's pass may have come between.
    for (Array next = after_;; next = combined(expected)) {
      const Array found = replace_if(expected, next);
      if (found.is(expected)) {
        return;
      }
      expected = found;
    }
  }

 private:
  /// Returns the gradient that was there, and leaves it there unless it is the expected one.
  Array replace_if(const Array& expected, Array next) const {
    const BriefLock lock(variable_.get());
    return variable_->gradient.is(expected) ? std::exchange(variable_->gradient, std::move(next)) : variable_->gradient;
  }

  Array combined(const Array& old) const {
    return old && variable_->mode == GradientMode::accumulate ? to_storage(old + share_, variable_->storage) : share_;
  }

  std::shared_ptr<VariableState> variable_;
  Array share_;
  Array before_;
  Array after_;
};

}  // namespace

void backward(const Array& result, const Array& seed, const BackwardOptions& options) {
  backward(Inputs(&result, 1), Inputs(&seed, 1), options);
}

void backward(Inputs results, Inputs seeds, const BackwardOptions& options) {
  BackwardPass pass(results, seeds, options);
  const std::vector<Array> variables = pass.variables();
  const std::vector<Array> shares = pass.gradients_of(variables, true);
  std::vector<Update> updates;
  updates.reserve(variables.size());
  for (std::size_t index = 0; index < variables.size(); ++index) {
    updates.emplace_back(variables[index], shares[index]);
  }
  // The tape goes first: one that outlived a failed pass would keep its variables from being updated.
  pass.finish();
  std::ranges::for_each(updates, &Update::confirm);
  std::ranges::for_each(updates, &Update::apply);
}

std::vector<Array> gradients(Inputs results, Inputs sources, Inputs seeds, const BackwardOptions& options) {
  for (std::size_t position = 0; position < sources.size(); ++position) {
    require_tracked("source", position, sources[position]);
  }
  BackwardPass pass(results, seeds, options);
  std::vector<Array> found = pass.gradients_of(sources, false);
  pass.finish();
  return found;
}

}  // namespace tenon
