// FOO as an NPU: it claims whole regions, and compiles each for fixed sizes into a blob that the host caches.
#include <cstring>
#include <type_traits>

#include "backend.hpp"
#include "tenon/kit/compiler.hpp"
#include "tenon/kit/pattern.hpp"

namespace foo {
namespace {

static_assert(std::is_trivially_copyable_v<Instruction>);

/// A blob is this, and then the instructions.
struct BlobHeader {
  std::int64_t chip;
  std::uint64_t instruction_bytes;
  std::uint64_t scratch_bytes;
};

std::vector<std::byte> compile(kit::Node region, Backend& backend) {
  Assembler assembler(region, backend.in_half_precision);
  for (std::size_t member = 0; member < region.member_count(); ++member) {
    assembler.add(region.member(member));
  }
  const Routine routine = assembler.finish();
  if (routine.scratch_bytes > backend.on_chip_bytes) {
    kit::unsupported("the region needs ", routine.scratch_bytes, " bytes on the chip, which has ",
                     backend.on_chip_bytes);
  }
  backend.count(&foo_counters::compilations);
  const BlobHeader header{backend.chip, sizeof(Instruction), routine.scratch_bytes};
  const std::span<const std::byte> code = std::as_bytes(std::span(routine.instructions));
  std::vector<std::byte> blob(sizeof header + code.size());
  std::memcpy(blob.data(), &header, sizeof header);
  std::memcpy(blob.data() + sizeof header, code.data(), code.size());
  return blob;
}

Routine load(std::span<const std::byte> blob, const Backend& backend) {
  BlobHeader header{};
  std::memcpy(&header, blob.data(), std::min(sizeof header, blob.size()));
  if (blob.size() < sizeof header || header.instruction_bytes != sizeof(Instruction)) {
    kit::unsupported("another version of FOO compiled it");
  }
  if (header.chip != backend.chip) {
    kit::unsupported("it is for chip ", header.chip, ", and this is chip ", backend.chip);
  }
  Routine routine{std::vector<Instruction>((blob.size() - sizeof header) / sizeof(Instruction)), header.scratch_bytes};
  std::memcpy(routine.instructions.data(), blob.data() + sizeof header,
              routine.instructions.size() * sizeof(Instruction));
  return routine;
}

std::unique_ptr<kit::Prepared> prepare(const kit::Preparation& region, Backend& backend) {
  Routine routine;
  kit::Compiler compiler{.variant = backend.in_half_precision ? "float16" : "float32",
                         .load = [&](std::span<const std::byte> blob) { routine = load(blob, backend); }};
  if (backend.has_compiler) {
    compiler.compile = [&] { return compile(region, backend); };
  }
  kit::obtain_compiled(region, std::move(compiler));
  return launcher(region, std::move(routine));
}

}  // namespace

void claim_regions(const kit::Graph& graph, Backend& backend) {
  // No path can leave nodes that are neighbours in running order and come back, so they are convex however they branch.
  std::vector<kit::Node> members;
  const std::uint64_t count = graph.raw()->api->node_count(graph.raw());
  for (std::uint64_t index = 0; index <= count; ++index) {
    const kit::Node node(index < count ? graph.raw()->api->node(graph.raw(), index) : nullptr);
    if (node && refusal_of(node).empty()) {
      members.push_back(node);
      continue;
    }
    if (members.size() > 1) {
      kit::Boundary boundary = kit::boundary_of(graph, members);
      const kit::Refusal refusal =
          graph.fuse({"Region",
                      members,
                      std::move(boundary.inputs),
                      std::move(boundary.outputs),
                      {.prepare = [&backend](const kit::Preparation& region) { return prepare(region, backend); }}});
      if (!refusal.empty()) {
        kit::failed("a region was refused: ", refusal);
      }
    }
    members.clear();
  }
}

}  // namespace foo
