#include "core/isolation/remote_kernel.hpp"

#include <algorithm>
#include <set>

#include "core/isolation/remote_region.hpp"
#include "core/onnx/region_export.hpp"
#include "tenon/kit/guard.hpp"

namespace tenon {
namespace {

/// A graph for a node, and the positions of the node's inputs that feed it.
struct Extract {
  Graph graph;
  std::vector<std::size_t> input_positions;
};

Extract extract(const Graph& whole, const Node& node) {
  Extract extracted;
  std::vector<ValueId> inputs;
  for (std::set<ValueId> seen{no_value}; const ValueId& input : node.inputs) {
    if (seen.insert(input).second && !whole.type(input).constant) {
      inputs.push_back(input);
      extracted.input_positions.push_back(&input - node.inputs.data());
    }
  }
  extracted.graph = cut_out(whole, node.fused ? node.body : std::span(&node, 1), inputs, present(node.outputs));
  return extracted;
}

/// A size that only an open node's outputs have is one that the node settles.
void mark_settled_sizes(Graph& graph) {
  std::set<std::uint32_t> known;
  for (const ValueId input : graph.inputs) {
    for_each_symbol({.values = {graph.values[input]}}, [&](const Symbol& symbol) { known.insert(symbol.id); });
  }
  for (const ValueId output : graph.outputs) {
    GraphValue& value = graph.values[output];
    for (std::size_t axis = 0; value.type.shape && axis < value.type.shape->size(); ++axis) {
      if (const Symbol* symbol = (*value.type.shape)[axis].symbol(); symbol != nullptr && !known.contains(symbol->id)) {
        value.defining_axes.push_back(axis);
      }
    }
  }
}

/// A kernel sees no graph around a single node, so this makes one from the node's view.
Extract extract(const tenon_node& view) {
  Graph own;
  Node node = NodeView::of(&view).node();
  std::map<const tenon_tensor*, ValueId> values{{nullptr, no_value}};
  const auto value_of = [&](const tenon_tensor* tensor) {
    return values.contains(tensor) ? values[tensor] : values[tensor] = own.add_value({}, TensorView::of(tensor).type());
  };
  std::transform(view.inputs, view.inputs + view.input_count, node.inputs.begin(), value_of);
  std::transform(view.outputs, view.outputs + view.output_count, node.outputs.begin(), value_of);
  Extract extracted = extract(own, node);
  if (node.is_open) {
    mark_settled_sizes(extracted.graph);
  }
  return extracted;
}

tenon_status supports_remotely(void* /*user*/, void* backend, const tenon_node* node, tenon_error* error) {
  return kit::guard(error, [&] {
    std::optional<MessageReader> answer =
        static_cast<IsolatedBackend*>(backend)->query(protocol::Kind::supports, extract(*node).graph);
    if (!answer) {
      unsupported("it has crashed");
    }
    if (const auto refusal = answer->next<std::optional<std::string>>()) {
      unsupported("{}", *refusal);
    }
  });
}

tenon_status create_remotely(void* user, void* backend, const tenon_node* view, void** state, tenon_error* error) {
  return kit::guard(error, [&] {
    const Node& node = NodeView::of(view).node();
    // A region is cut out only now, since what feeds it may have been folded after it was claimed.
    Extract extracted = node.fused ? extract(*static_cast<const Graph*>(user), node) : extract(*view);
    auto region = std::make_unique<RemoteRegion>(*static_cast<IsolatedBackend*>(backend), node,
                                                 std::move(extracted.graph), std::move(extracted.input_positions));
    region->create();
    *state = region.release();
  });
}

/// What it prepares is the numbers of the region's symbols.
tenon_status prepare_remotely(void* state, tenon_preparation* preparation, void** prepared, tenon_error* error) {
  return kit::guard(error, [&] {
    auto& region = *static_cast<RemoteRegion*>(state);
    const tenon_node& node = *preparation->node;
    for (std::size_t position = 0; position < node.input_count; ++position) {
      if (node.inputs[position] != nullptr && (node.inputs[position]->flags & TENON_TENSOR_CONSTANT) != 0) {
        preparation->api->skip_input(preparation, position);
      }
    }
    preparation->api->describe(preparation, "isolated");
    const Bindings all = PreparedKernel::of(preparation).bindings();
    const Bindings own = all.first(std::min(all.size(), region.symbol_count()));
    region.prepare(node, own);
    *prepared = new Integers(own.begin(), own.end());
  });
}

tenon_status run_remotely(const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] {
    static_cast<RemoteRegion*>(call->state)->run(*call, *static_cast<const Integers*>(call->prepared));
  });
}

}  // namespace

std::optional<MessageReader> IsolatedBackend::query(protocol::Kind kind, const Graph& graph) {
  if (worker.query_crashes.is_resting()) {
    return std::nullopt;
  }
  try {
    return worker.ask(kind, graph);
  } catch (const WorkerFault& fault) {
    if (fault.cause != protocol::Cause::crash || !backend->is_optional) {
      throw;
    }
    worker.query_crashes.note_failure();
    log_fallback(*backend, fault, worker.platform().host);
    return std::nullopt;
  }
}

tenon_kernel remote_kernel(const Graph* whole) {
  return {.size = sizeof(tenon_kernel),
          .user = const_cast<Graph*>(whole),
          .supports = whole == nullptr ? supports_remotely : nullptr,
          .create = create_remotely,
          .destroy = [](void* state) { delete static_cast<RemoteRegion*>(state); },
          .prepare = prepare_remotely,
          .release = [](void* prepared) { delete static_cast<Integers*>(prepared); },
          .run = run_remotely};
}

}  // namespace tenon
