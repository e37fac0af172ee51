#include "core/passes/placement.hpp"

#include <algorithm>
#include <array>

#include "core/graph/remedies.hpp"
#include "core/passes/raise_composites.hpp"
#include "core/passes/region_claim.hpp"
#include "core/passes/simplify.hpp"

namespace tenon {
namespace {

/// Far above practical use; it stops a plugin's decomposition that leads back to itself.
constexpr int deepest_split = 16;

bool is_waiting(const PlacedNode& placed) { return placed.choice.backend == nullptr && needs_kernel(placed.node); }

void add_reason(PlacedNode& placed, const Backend& backend, std::string_view refusal) {
  placed.reason += fmt::format("{}{}: {}", placed.reason.empty() ? "" : "; ", backend.name, refusal);
}

class Placer {
 public:
  Placer(Graph& graph, const Inference& inference, const PlacementPolicy& policy, const PassSwitches& switches,
         Refusals* refusals)
      : graph_(graph),
        inference_(inference),
        policy_(policy),
        switches_(switches),
        refusals_(refusals),
        is_result_(result_flags(graph)),
        is_movable_(graph) {}

  std::vector<PlacedNode> run() {
    for (Check& check : std::exchange(graph_.checks, {})) {
      checks_.add(std::move(check));
    }
    for (Node& node : std::exchange(graph_.nodes, {})) {
      Pin pin = policy_.pin_of(node);
      nodes_.push_back({std::move(node), {}, std::move(pin), {}});
    }
    if (switches_.is_on(pass_names::raise_composites)) {
      const std::array<Pattern, 2> patterns{recognise_gelu, recognise_normalization};
      raise_composites(patterns, setting(), nodes_, [](const Node& /*composite*/) { return true; });
      pin_new_nodes();
    }
    for (int depth = 0; depth == 0 || split_leftovers(depth); ++depth) {
      // A pass may make a node that is pinned to a backend whose turn has passed.
      do {
        has_new_pins_ = false;
        for (const Backend* backend : policy_.backends()) {
          offer_to(*backend);
        }
      } while (has_new_pins_ && std::ranges::any_of(nodes_, is_waiting));
    }
    graph_.checks = checks_.take();
    return std::move(nodes_);
  }

 private:
  struct Parts {
    std::vector<Node> nodes;
    std::vector<Check> checks;
  };

  PassSetting setting() { return {graph_, inference_, checks_, is_result_, is_movable_, policy_.host()}; }

  bool may_go_to(const PlacedNode& placed, const Backend& backend) const {
    return is_waiting(placed) && placed.pin.allows(backend);
  }

  /// The rules also hold for what passes have made, under the names that a plan shows. A fusion that may not run where
  /// it was made is taken apart again, and its members get its rule.
  void pin_new_nodes() {
    if (!policy_.has_rules()) {
      return;
    }
    for (PlacedNode& placed : std::exchange(nodes_, {})) {
      const Pin own = policy_.pin_of(placed.node);
      has_new_pins_ =
          has_new_pins_ || (own.only != nullptr && placed.pin.only == nullptr && placed.pin.allows(*own.only));
      if (!placed.node.fused || own.allows(*placed.choice.backend)) {
        placed.pin.narrow(own);
        nodes_.push_back(std::move(placed));
        continue;
      }
      for (Node& member : placed.node.body) {
        Pin pin = policy_.pin_of(member);
        pin.narrow(own);
        pin.narrow({.excluded = placed.pin.excluded});
        nodes_.push_back({std::move(member), {}, std::move(pin), placed.reason});
      }
    }
  }

  void offer_to(const Backend& backend) {
    for (PlacedNode& placed : std::exchange(nodes_, {})) {
      append_whole_or_parts(std::move(placed), backend, 0);
    }
    if (backend.proxy != nullptr) {
      backend.proxy->claim(setting(), nodes_);
    }
    for (const Pass& pass : backend.passes) {
      if (switches_.is_on(pass.name)) {
        run_backend_pass(pass, backend, setting(), nodes_);
      }
    }
    // Exporters spell attention in many ways, so the backend's own passes have the first pick of it.
    if (switches_.is_on(pass_names::raise_composites)) {
      raise_attention(backend, setting(), nodes_, [&](const Node& whole) { return takes_whole(whole, backend); });
    }
    if (const std::optional<RegionClaim> regions = regions_of(backend)) {
      pin_new_nodes();
      regions->claim(setting(), nodes_);
    }
    pin_new_nodes();
    for (PlacedNode& placed : nodes_) {
      if (!is_waiting(placed) || (placed.pin.only != nullptr && placed.pin.only != &backend)) {
        continue;
      }
      std::string refusal = "the config excludes it";
      placed.choice = placed.pin.allows(backend) ? first_taker(placed.node, backend, refusal) : Candidate();
      if (placed.choice.backend == nullptr) {
        if (placed.pin.allows(backend)) {
          fits_region(placed.node, backend, refusal);
        }
        const std::string part = std::exchange(placed.missing_part, {});
        add_reason(placed, backend, part.empty() ? refusal : fmt::format("{}, and lacks its part {}", refusal, part));
      } else {
        keep_body_for_declines(placed);
        placed.reason = placed.pin.only != nullptr ? "placed by the config" : placed.reason;
      }
    }
  }

  Candidate first_taker(const Node& node, const Backend& backend, std::string& refusal) const {
    refusal = node.definition != nullptr ? backend.why_no_kernel(*node.definition, node.revision)
                                         : "it has no kernel for " + node.op;
    for (const Candidate& candidate : policy_.candidates(node, {.only = &backend})) {
      try {
        std::optional<std::string> reason = policy_.refusal(*candidate.kernel, node, {graph_, is_result_});
        if (!reason) {
          return candidate;
        }
        refusal = std::move(*reason);
      } catch (const Error& fault) {
        throw located(fmt::format("{}: {}", heading(graph_, node), backend.name), fault);
      }
    }
    return {};
  }

  std::optional<RegionClaim> regions_of(const Backend& backend) const {
    std::optional<RegionClaim> regions = RegionClaim::of(backend);
    return regions && switches_.is_on(regions->pass_name()) ? regions : std::nullopt;
  }

  /// The reason of a backend's regions replaces that of its kernels, unless it has a kernel for the node.
  bool fits_region(const Node& node, const Backend& backend, std::string& refusal) {
    const std::optional<RegionClaim> regions = regions_of(backend);
    const std::optional<std::string> reason = regions ? regions->refusal(node, setting()) : std::nullopt;
    if (reason && !backend.kernels.contains(node.op)) {
      refusal = *reason;
    }
    return regions && !reason;
  }

  bool takes_whole(const Node& node, const Backend& backend, std::string& refusal) {
    return first_taker(node, backend, refusal).backend != nullptr || fits_region(node, backend, refusal);
  }

  bool takes_whole(const Node& node, const Backend& backend) {
    std::string refusal;
    return takes_whole(node, backend, refusal);
  }

  static bool is_composite(const Node& node) {
    return !node.fused && (!node.body.empty() || node.definition->decomposition);
  }

  /// Nothing if the decomposition cannot be written for this node.
  std::optional<Parts> parts_of(const Node& node) {
    if (!node.body.empty()) {
      return Parts{node.body, {}};
    }
    try {
      CheckList checks;
      std::vector<Node> nodes = decompose(inference_, graph_, checks, node, true);
      return Parts{std::move(nodes), checks.take()};
    } catch (const CannotTell&) {
      return std::nullopt;
    } catch (const Error& fault) {
      if (fault.status() != Status::unsupported) {
        throw located(fmt::format("in the decomposition of {}", heading(graph_, node)), fault);
      }
      return std::nullopt;
    }
  }

  /// How much of a composite's parts a backend has kernels for.
  struct Coverage {
    bool takes_all = true;
    bool takes_heavy = false;
    bool takes_any = false;
    /// The first part that it does not take, and why.
    std::string missing = {};
  };

  Coverage coverage_of(const std::vector<Node>& parts, const Backend& backend, int depth) {
    Coverage coverage;
    for (const Node& part : parts) {
      if (!needs_kernel(part) || is_size_arithmetic(part)) {
        continue;
      }
      std::string refusal;
      if (takes_whole(part, backend, refusal)) {
        coverage.takes_heavy = coverage.takes_heavy || part.definition->is_heavy;
        coverage.takes_any = true;
        continue;
      }
      const std::optional<Parts> inner = is_composite(part) && depth < deepest_split ? parts_of(part) : std::nullopt;
      const Coverage deeper = inner ? coverage_of(inner->nodes, backend, depth + 1)
                                    : Coverage{.takes_all = false, .missing = fmt::format("{} ({})", part.op, refusal)};
      coverage = {coverage.takes_all && deeper.takes_all, coverage.takes_heavy || deeper.takes_heavy,
                  coverage.takes_any || deeper.takes_any, coverage.takes_all ? deeper.missing : coverage.missing};
    }
    return coverage;
  }

  /// A part whose elements inference knows, which the planner evaluates.
  bool is_size_arithmetic(const Node& part) const {
    return !part.is_open && std::ranges::all_of(present(part.outputs), [&](ValueId output) {
      return graph_.type(output).contents.has_value();
    });
  }

  /// A composite is split for a backend that takes all its parts, or the parts that cost the most. For less, it waits
  /// for a later backend with a kernel for the whole. If there is none, and an earlier backend takes some of the parts,
  /// it is left over, so that every backend is offered them in turn.
  bool is_split_for(PlacedNode& placed, const std::vector<Node>& parts, const Backend& backend, int depth) {
    const Coverage coverage = coverage_of(parts, backend, depth);
    if (!coverage.takes_all && !coverage.takes_heavy) {
      placed.missing_part = coverage.missing;
      return false;
    }
    const std::vector<const Backend*>& backends = policy_.backends();
    const auto own = std::ranges::find(backends, &backend);
    const auto takes_it = [&](const Backend* later) {
      return placed.pin.allows(*later) && takes_whole(placed.node, *later);
    };
    const auto takes_a_part = [&](const Backend* earlier) {
      return placed.pin.allows(*earlier) && coverage_of(parts, *earlier, depth).takes_any;
    };
    return placed.pin.only != nullptr || std::none_of(backends.begin(), own, takes_a_part) ||
           std::any_of(own + 1, backends.end(), takes_it);
  }

  void append_whole_or_parts(PlacedNode placed, const Backend& backend, int depth) {
    if (may_go_to(placed, backend) && is_composite(placed.node) && depth < deepest_split &&
        !takes_whole(placed.node, backend)) {
      std::optional<Parts> parts = parts_of(placed.node);
      if (parts && is_split_for(placed, parts->nodes, backend, depth)) {
        for (PlacedNode& part : adopt(placed, std::move(*parts))) {
          append_whole_or_parts(std::move(part), backend, depth + 1);
        }
        return;
      }
    }
    nodes_.push_back(std::move(placed));
  }

  std::vector<PlacedNode> adopt(const PlacedNode& whole, Parts parts) {
    for (Check& check : parts.checks) {
      checks_.add(std::move(check));
    }
    std::vector<PlacedNode> placed;
    for (Node& part : fold_sizes(graph_, std::move(parts.nodes), is_movable_)) {
      Pin pin = whole.pin;
      pin.narrow(policy_.pin_of(part));
      placed.push_back({std::move(part), {}, std::move(pin), whole.reason});
    }
    return placed;
  }

  /// Splits the composites that nobody took, so that the backends can share them. False if all is placed.
  bool split_leftovers(int depth) {
    bool split_any = false;
    for (PlacedNode& placed : std::exchange(nodes_, {})) {
      if (!is_waiting(placed)) {
        nodes_.push_back(std::move(placed));
        continue;
      }
      std::optional<Parts> parts =
          is_composite(placed.node) && depth < deepest_split ? parts_of(placed.node) : std::nullopt;
      if (!parts) {
        refuse(placed);
        nodes_.push_back(std::move(placed));
        continue;
      }
      split_wholes_.try_emplace(placed.node.origins.front(), placed);
      placed.reason.clear();
      std::ranges::move(adopt(placed, std::move(*parts)), std::back_inserter(nodes_));
      split_any = true;
    }
    return split_any;
  }

  static std::string why_unplaced(const PlacedNode& placed) {
    const std::string domain = placed.node.domain.empty() ? "" : fmt::format(" of the domain {}", placed.node.domain);
    return fmt::format("{}{} ({})", placed.node.op, domain, placed.reason.empty() ? "none is running" : placed.reason);
  }

  /// The reference backend has a kernel for every standard operator.
  std::string remedy_for(const PlacedNode& placed) const {
    const bool is_listed = std::ranges::count(policy_.backends(), "reference", &Backend::name) > 0;
    const bool would_help = !is_listed && placed.pin.only == nullptr && placed.node.definition->plugin.empty();
    return would_help ? fmt::format("; list reference last {}", how_to_list_backends()) : "";
  }

  /// The user knows the file's node, so the fault of a part is told of the whole.
  void refuse(const PlacedNode& placed) const {
    const auto split = split_wholes_.find(placed.node.origins.front());
    const PlacedNode& whole = split != split_wholes_.end() ? split->second : placed;
    const char* who =
        whole.pin.only != nullptr ? "the backend that the config names does not support" : "no backend supports";
    const std::string part = &whole != &placed ? ", nor its part " + why_unplaced(placed) : "";
    const std::string reason = fmt::format("{} this {}{}", who, why_unplaced(whole), part);
    if (refusals_ == nullptr) {
      throw fault_at(site_of(graph_, whole.node), {Status::unsupported, reason + remedy_for(placed)});
    }
    for (const std::string& origin : placed.node.origins) {
      refusals_->try_emplace(origin, reason);
    }
  }

  /// A kernel may still decline a set of sizes. If no other could step in, the parts have to.
  void keep_body_for_declines(PlacedNode& placed) {
    Node& node = placed.node;
    const bool may_need_body = node.body.empty() && !node.is_open && is_composite(node) &&
                               placed.choice.kernel->table.prepare != nullptr &&
                               policy_.candidates(node, placed.pin).back().kernel == placed.choice.kernel;
    std::optional<Parts> parts = may_need_body ? parts_of(node) : std::nullopt;
    if (parts && std::ranges::none_of(parts->nodes, &Node::is_open)) {
      node.body = std::move(parts->nodes);
    }
  }

  Graph& graph_;
  const Inference& inference_;
  const PlacementPolicy& policy_;
  const PassSwitches& switches_;
  Refusals* refusals_;
  std::vector<bool> is_result_;
  Movable is_movable_;
  CheckList checks_;
  std::vector<PlacedNode> nodes_;
  bool has_new_pins_ = false;
  /// The composites that no backend took whole, by the name that their parts inherit.
  std::map<std::string, PlacedNode> split_wholes_;
};

}  // namespace

std::vector<PlacedNode> place(Graph& graph, const Inference& inference, const PlacementPolicy& policy,
                              const PassSwitches& switches, Refusals* refusals) {
  return Placer(graph, inference, policy, switches, refusals).run();
}

}  // namespace tenon
