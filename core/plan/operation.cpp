#include "core/plan/operation.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/plan/allocation_limit.hpp"
#include "core/plan/plan.hpp"
#include "tenon/kit/tensor.hpp"

namespace tenon {
namespace {

constexpr std::size_t most_origins_shown = 12;

void gather_symbols(const Graph& graph, const Node& node, std::vector<std::uint32_t>& symbols) {
  const auto gather = [&](std::span<const Dim> sizes) {
    for (const Dim& size : sizes) {
      if (!size.is_constant()) {
        size.for_each_symbol([&](const Symbol& symbol) { symbols.push_back(symbol.id); });
      }
    }
  };
  for (const std::vector<ValueId>* operands : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *operands) {
      const ValueType* type = value != no_value ? &graph.type(value) : nullptr;
      gather(type != nullptr && type->shape ? std::span<const Dim>(*type->shape) : std::span<const Dim>());
      gather(type != nullptr && type->contents ? std::span<const Dim>(*type->contents) : std::span<const Dim>());
    }
  }
  for (const Fact& fact : node.is_open ? std::span<const Fact>() : std::span(node.facts)) {
    gather(fact.values);
  }
  for (const Node& member : node.body) {
    gather_symbols(graph, member, symbols);
  }
}

/// Declines sizes at which an operand or the scratch memory would not fit in one buffer of the device.
void require_allocatable(const PreparedKernel& prepared) {
  const Place place = place_of(prepared.created().backend());
  const std::size_t limit = largest_allocation(place);
  if (limit == no_allocation_limit) {
    return;
  }
  std::size_t needed = prepared.scratch_bytes();
  const auto measure = [&](kit::Tensor operand, const tenon_layout* layout, Capacity capacity) {
    if (operand && operand.is_sized()) {
      PlannedTensor dense{no_value, operand.dtype(), {operand.shape().begin(), operand.shape().end()}};
      PlannedTensor stored = dense;
      stored.layout = layout;
      stored.capacity = capacity;
      needed = std::max({needed, dense.bytes(), stored.bytes()});
    }
  };
  for (std::size_t position = 0; position < prepared.inputs().size(); ++position) {
    const bool is_on_host = position < 64 && ((prepared.created().kernel().table.host_inputs >> position) & 1U) != 0;
    if (const PreparedKernel::Input& input = prepared.inputs()[position]; !input.is_skipped && !is_on_host) {
      measure(kit::Tensor(prepared.node->inputs[position]), input.wanted, {});
    }
  }
  for (std::size_t position = 0; position < prepared.outputs().size(); ++position) {
    const PreparedKernel::Output& output = prepared.outputs()[position];
    measure(kit::Tensor(prepared.node->outputs[position]), output.layout, output.capacity);
  }
  if (needed > limit) {
    unsupported("a tensor needs {} bytes, and its largest allocation is {}", needed, limit);
  }
}

void append_reason(std::string& reasons, std::string_view who, std::string_view why) {
  reasons += fmt::format("{}{}: {}", reasons.empty() ? "" : "; ", who, why);
}

}  // namespace

Operation::Operation(PlacedNode placed, const GraphContext& graph_context)
    : placed_(std::move(placed)), graph_context_(graph_context) {
  gather_symbols(graph_context.graph, node(), symbols_);
  std::ranges::sort(symbols_);
  symbols_.erase(std::unique(symbols_.begin(), symbols_.end()), symbols_.end());
  if (placed_.choice.kernel != nullptr) {
    attempts_.push_back({placed_.choice, nullptr, std::nullopt});
  }
}

void Operation::create() {
  try {
    if (!attempts_.empty()) {
      created(attempts_.front());
    }
  } catch (const Error& fault) {
    throw kernel_fault(graph_context_.graph, node(), {graph_context_.graph, graph_context_.is_result}, fault);
  }
}

const CreatedKernel* Operation::created(Attempt& attempt) {
  if (attempt.created || attempt.refusal) {
    return attempt.created.get();
  }
  const TypeSource types(graph_context_.graph, graph_context_.is_result);
  std::optional<std::string> refusal;
  if (attempt.candidate.kernel != placed_.choice.kernel) {
    refusal = graph_context_.policy.refusal(*attempt.candidate.kernel, node(), types);
  }
  std::unique_ptr<CreatedKernel> kernel;
  try {
    if (!refusal) {
      kernel = std::make_unique<CreatedKernel>(attempt.candidate, node(), types, graph_context_.policy.host());
    }
  } catch (const Error& fault) {
    if (fault.status() != Status::unsupported) {
      throw;
    }
    refusal = fault.what();
  }
  const BriefLock lock(this);
  attempt.refusal = std::move(refusal);
  attempt.created = std::move(kernel);
  return attempt.created.get();
}

void Operation::list_fallbacks() {
  if (has_fallbacks_) {
    return;
  }
  // Those before the chosen one have refused already.
  bool is_past_choice = placed_.choice.kernel == nullptr;
  std::list<Attempt> fallbacks;
  for (const Candidate& candidate : graph_context_.policy.candidates(node(), placed_.pin)) {
    if (is_past_choice) {
      fallbacks.push_back({candidate, nullptr, std::nullopt});
    }
    is_past_choice = is_past_choice || candidate.kernel == placed_.choice.kernel;
  }
  const BriefLock lock(this);
  attempts_.splice(attempts_.end(), fallbacks);
  has_fallbacks_ = true;
}

bool Operation::last_fits(Bindings bindings, const Arrivals& arrivals) const {
  return last_.kernel && !node().is_open &&
         std::ranges::equal(symbols_, last_symbol_values_, {},
                            [&](std::uint32_t symbol) { return bindings[symbol]; }) &&
         last_.kernel->offer() == arrivals(last_.kernel->created());
}

Operation::Readiness Operation::prepare(const TypeSource& concrete_types, Bindings bindings, const Arrivals& arrivals) {
  const std::scoped_lock changing(changing_);
  if (last_fits(bindings, arrivals)) {
    return last_;
  }
  const Host& host = graph_context_.policy.host();
  Readiness readiness{nullptr, placed_.reason};
  if (attempts_.empty()) {
    list_fallbacks();
  }
  for (Attempt& attempt : attempts_) {
    const std::string& backend = attempt.candidate.backend->name;
    try {
      if (const CreatedKernel* kernel = created(attempt)) {
        auto prepared = std::make_shared<PreparedKernel>(*kernel, node(), concrete_types, host, arrivals(*kernel));
        require_allocatable(*prepared);
        readiness.kernel = std::move(prepared);
        break;
      }
      append_reason(readiness.reason, backend, attempt.refusal.value_or(""));
    } catch (const Error& fault) {
      if (fault.status() != Status::unsupported) {
        throw kernel_fault(graph_context_.graph, node(), concrete_types, fault);
      }
      append_reason(readiness.reason, backend + " declines these sizes", fault.what());
      host.write_log(LogLevel::info, fmt::format("{}: {}", heading(graph_context_.graph, node()), readiness.reason));
    }
    list_fallbacks();  // The loop goes on into what this appends.
  }
  if (!readiness.kernel && node().body.empty()) {
    const Error reason(Status::unsupported, fmt::format("no backend supports these sizes ({})", readiness.reason));
    throw kernel_fault(graph_context_.graph, node(), concrete_types, reason);
  }
  std::vector<std::int64_t> symbol_values(symbols_.size());
  std::ranges::transform(symbols_, symbol_values.begin(), [&](std::uint32_t symbol) { return bindings[symbol]; });
  Readiness replaced = readiness;
  const BriefLock lock(this);
  std::swap(last_symbol_values_, symbol_values);
  std::swap(last_, replaced);
  return readiness;
}

std::list<Operation>& Operation::parts() {
  const std::scoped_lock changing(changing_);
  if (parts_.empty()) {
    std::list<Operation> made;
    for (const Node& member : node().body) {
      Pin pin = graph_context_.policy.pin_of(member);
      pin.narrow({.excluded = placed_.pin.excluded});
      made.emplace_back(PlacedNode{member, {}, std::move(pin), {}}, graph_context_);
    }
    const BriefLock lock(this);
    parts_.swap(made);
  }
  return parts_;
}

Error kernel_fault(const Graph& graph, const Node& node, const TypeSource& concrete_types, const Error& reason) {
  if (graph.call_site) {
    return fault_at(*graph.call_site, reason);
  }
  std::vector<ValueType> types;
  std::vector<const ValueType*> inputs;
  types.reserve(node.inputs.size());
  for (const ValueId input : kernel_inputs(node)) {
    inputs.push_back(input == no_value ? nullptr : &types.emplace_back(concrete_types.type(input)));
  }
  Site site = site_of(graph, node, inputs);
  if (node.origins.size() > 1) {
    const auto shown = std::span(node.origins).first(std::min(node.origins.size(), most_origins_shown));
    site.heading = printable(fmt::format("nodes \"{}\"{} ({})", fmt::join(shown, "\", \""),
                                         shown.size() < node.origins.size() ? " and more" : "", node.op));
  }
  return fault_at(site, reason);
}

}  // namespace tenon
