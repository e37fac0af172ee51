// Gradients of the operators that read or write at indices. Gathering and scattering are each other's gradient.
#include <string>

#include "core/ops/gradients/accumulation.hpp"
#include "core/ops/gradients/families.hpp"

namespace tenon::derivatives {
namespace {

/// ScatterND indexes the first axis, so the gathered one is moved there and back.
void gather(Backward& backward) {
  const std::int64_t axis = backward.resolved("axis").front();
  const Term data = backward.input(0);
  const Term indices = backward.input(1).as(DType::int64);
  const Term rows = with_axes_moved(backward.seed(), axis, 0, rank_of(indices));
  const Term sums = zeros_like(with_axes_moved(data, axis, 0))
                        .then("ScatterND", {unsqueezed(indices, {-1}), rows}, {{"reduction", "add"}});
  backward.give(0, with_axes_moved(sums, 0, axis));
}

void scatter_seed(Backward& backward, const Term& indices) {
  const Attributes attributes{{"axis", backward.attributes().integer("axis")}, {"reduction", "add"}};
  backward.give(0, zeros_like(backward.input()).then("ScatterElements", {indices, backward.seed()}, attributes));
}

void gather_elements(Backward& backward) { scatter_seed(backward, backward.input(1)); }
void top_k(Backward& backward) { scatter_seed(backward, backward.output(1)); }

Gradient of_scatter(const char* gathering) {
  return [gathering](Backward& backward) {
    Attributes attributes = backward.attributes();
    const std::string reduction = attributes.text("reduction");
    if (reduction != "none" && reduction != "add") {
      unsupported("it has no gradient with the reduction \"{}\"", reduction);
    }
    attributes.erase("reduction");
    const Term seed = backward.seed();
    const Term indices = backward.input(1);
    backward.give(0, reduction == "add"
                         ? seed
                         : seed.then(backward.node().op, {indices, zeros_like(backward.input(2))}, attributes));
    backward.give(2, seed.then(gathering, {indices}, attributes));
  };
}

}  // namespace

void of_indexing(OpRegistry& registry) {
  registry.set_gradient("Gather", gather);
  registry.set_gradient("GatherElements", gather_elements);
  registry.set_gradient("TopK", top_k);
  registry.set_gradient("ScatterElements", of_scatter("GatherElements"));
  registry.set_gradient("ScatterND", of_scatter("GatherND"));
}

}  // namespace tenon::derivatives
