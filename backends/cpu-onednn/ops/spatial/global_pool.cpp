// GlobalAveragePool and GlobalMaxPool.
#include <cmath>

#include "layouts/image_operands.hpp"
#include "ops/spatial/kernels.hpp"
#include "ops/spatial/planes.hpp"

namespace tenon::cpu::spatial {
namespace {

/// Joins the chunks of one plane, which lie `planes.channels` apart.
float join_chunks(const Planes& planes, Summary summary, const float* chunks) {
  double joined = chunks[0];
  for (std::int64_t chunk = 1; chunk < planes.chunks; ++chunk) {
    const double next = chunks[chunk * planes.channels];
    if (summary == Summary::sum) {
      joined += next;
    } else if (next > joined || std::isnan(next)) {
      joined = next;
    }
  }
  return static_cast<float>(summary == Summary::sum ? joined / static_cast<double>(planes.pixels) : joined);
}

std::unique_ptr<kit::Prepared> prepare_global_pool(const kit::Preparation& preparation) {
  const Planes planes(preparation);
  const Summary summary = preparation.is("GlobalMaxPool") ? Summary::maximum : Summary::sum;
  make_image(preparation);
  preparation.request_scratch(static_cast<std::size_t>(planes.summary_floats()) * sizeof(float));
  return kit::prepared([planes, summary](const kit::Call& call) {
    auto* table = call.scratch<float>();
    auto* output = call.output().data<float>();
    summarize(call.host(), planes, summary, call.input(0).data<float>(), table);
    for (std::int64_t image = 0; image < planes.batch; ++image) {
      for (std::int64_t channel = 0; channel < planes.channels; ++channel) {
        *output++ = join_chunks(planes, summary, table + image * planes.chunks * planes.channels + channel);
      }
    }
  });
}

}  // namespace

void add_global_pool_kernels(kit::Registry& registry) {
  registry.kernel("GlobalAveragePool", {.supports = refuse_unless_images, .prepare = prepare_global_pool});
  registry.kernel("GlobalMaxPool", {.supports = refuse_unless_images, .prepare = prepare_global_pool});
}

}  // namespace tenon::cpu::spatial
