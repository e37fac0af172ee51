// Fuses the Gather of a language model's embeddings with the Transpose that makes them from its last matmul's weights.
#include "layouts/widened.hpp"
#include "ops/matmul/kernels.hpp"
#include "passes/passes.hpp"
#include "tenon/kit/pattern.hpp"

namespace tenon::cpu {

void fuse_tied_embeddings(const kit::Graph& graph) {
  graph.for_each_node([&](kit::Node node) {
    const std::vector<kit::Node> members = kit::match_chain(graph, node, {"Transpose", "Gather"});
    if (members.empty()) {
      return;
    }
    const kit::Tensor matrix = node.input(0);
    const kit::Node gather = members.back();
    if (!matrix.is_constant() || matrix.rank() != 2 || matrix.count() == 0 || !is_float32_or_16(matrix.dtype()) ||
        node.integers("perm")[0] != 1 || gather.integer("axis") != 0) {
      return;
    }
    kit::Fusion fusion{kit::fusion_name(members), members, {gather.input(1)}, {gather.output()}};
    fusion.steps.create = [](kit::Node fused, void* backend) {
      return create_column_gather(fused, Backend::from(backend), fused.member(0).input(0));
    };
    graph.fuse(std::move(fusion));
  });
}

}  // namespace tenon::cpu
