#include "core/passes/switches.hpp"

#include <algorithm>

#include "core/graph/suggestion.hpp"
#include "core/passes/region_claim.hpp"

namespace tenon {
namespace {

constexpr std::string_view every_pass = "all";

}  // namespace

PassSwitches::PassSwitches(const Config& config, const std::deque<Backend>& backends)
    : disabled_(config.disabled_passes) {
  std::vector<std::string> known;
  for (const std::string_view name :
       {every_pass, pass_names::fold_sizes, pass_names::fold_constants, pass_names::drop_copies,
        pass_names::merge_repeats, pass_names::raise_composites, pass_names::remove_dead, pass_names::reuse_in_place,
        pass_names::overlap, pass_names::capture}) {
    known.emplace_back(name);
  }
  for (const Backend& backend : backends) {
    for (const Pass& pass : backend.passes) {
      known.push_back(pass.name);
    }
    if (const std::optional<RegionClaim> regions = RegionClaim::of(backend)) {
      known.push_back(regions->pass_name());
    }
  }
  for (const std::string& name : disabled_) {
    // One config may serve machines with different backends, so the pass of an absent one is no fault.
    // An isolated one's are checked by its worker.
    const std::string owner = name.substr(0, name.find('.'));
    const auto backend = std::ranges::find(backends, owner, &Backend::name);
    const bool is_of_absent_backend = owner != name && (backend == backends.end() || backend->proxy != nullptr);
    if (!is_of_absent_backend && std::ranges::find(known, name) == known.end()) {
      invalid("no pass is named \"{}\"{}", name, suggestion(name, known));
    }
  }
}

PassSwitches PassSwitches::all_off() {
  PassSwitches switches;
  switches.disabled_.emplace_back(every_pass);
  return switches;
}

bool PassSwitches::is_on(std::string_view pass) const {
  return std::ranges::none_of(disabled_, [&](const std::string& name) { return name == pass || name == every_pass; });
}

}  // namespace tenon
