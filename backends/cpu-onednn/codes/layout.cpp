// Reads and writes the coded layout, and converts it to dense floats.
#include "codes/layout.hpp"

#include <cstring>

#include "arithmetic.hpp"
#include "image_operands.hpp"

namespace tenon::cpu {
namespace {

constexpr std::int64_t header_bytes = cache_line;

void convert(const kit::Call& call) {
  const kit::Tensor source(call.raw()->inputs[0]);
  const kit::Tensor target(call.raw()->outputs[0]);
  if (source.layout() != &coded) {
    kit::failed("floats have no coding, so only the kernel that rounds them can store them as codes");
  }
  const Source values = values_of(source);
  for_each_stored_element(call.host(), source.shape(), [&](std::int64_t dense, std::int64_t stored) {
    const int steps = static_cast<int>(values.data[stored]) - values.coding.zero;
    target.data<float>()[dense] = static_cast<float>(steps) * values.coding.step;
  });
}

std::uint64_t stored_bytes(const tenon_layout* /*layout*/, const tenon_tensor* tensor) {
  return header_bytes + kit::Tensor(tensor).count();
}

tenon_status guarded_convert(const tenon_layout* /*layout*/, const tenon_call* call, tenon_error* error) {
  return kit::guard(error, [&] { convert({call, error}); });
}

}  // namespace

const tenon_layout coded{sizeof(tenon_layout), "coded", nullptr, stored_bytes, guarded_convert};

Storage want_values(const kit::Preparation& preparation, std::size_t input) {
  if (arrives_coded(preparation, input)) {
    preparation.want_layout(input, &coded);
    return Storage::bytes;
  }
  want_image(preparation, input);
  return Storage::floats;
}

void make_values(const kit::Preparation& preparation, std::optional<Coding> coding) {
  if (coding) {
    preparation.make_layout(0, &coded);
  } else {
    make_image(preparation);
  }
}

Source values_of(kit::Tensor input) {
  if (!input || input.layout() != &coded) {
    return input ? input.data<float>() : nullptr;
  }
  Coding coding;
  std::memcpy(&coding, input.data(), sizeof coding);
  return {input.data() + header_bytes, Storage::bytes, coding};
}

Target start_values(kit::Tensor output, std::optional<Coding> coding) {
  if (!coding) {
    return output.data<float>();
  }
  std::memcpy(output.data(), &*coding, sizeof *coding);
  return {output.data() + header_bytes, Storage::bytes, *coding};
}

}  // namespace tenon::cpu
