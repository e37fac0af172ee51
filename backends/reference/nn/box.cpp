// The operators of object detection: pooling over boxes, and dropping boxes that overlap better ones.
#include <algorithm>
#include <cmath>
#include <limits>

#include "elements.hpp"
#include "indices.hpp"
#include "nn/interpolation.hpp"
#include "nn/kernels.hpp"
#include "tenon/kit/boxes.hpp"
#include "tenon/kit/interpolation.hpp"
#include "tenon/kit/strides.hpp"

namespace tenon::reference::nn {
namespace {

double checked_corner(double corner) {
  if (std::isnan(corner) || std::abs(corner) > kit::RoiBin::farthest_corner) {
    kit::invalid("the corners of a region must be finite and within 2^40 of the image, got ", corner);
  }
  return corner;
}

/// The position of an image's first element.
std::int64_t image_start(kit::Tensor input, double sample, std::int64_t channel) {
  if (std::isnan(sample) || sample < 0 || sample >= static_cast<double>(input.size(0))) {
    kit::invalid("batch index ", read_one<std::int64_t>(Doubles{sample}), " is out of range for a batch of ",
                 input.size(0));
  }
  return ((static_cast<std::int64_t>(sample) * input.size(1)) + channel) * input.size(2) * input.size(3);
}

/// The samples that RoiAlign takes from one bin along one axis. One that is over an element outside reads as 0.
std::vector<Neighbours> bin_samples(const kit::RoiBin& bin, std::int64_t size) {
  std::vector<Neighbours> samples(static_cast<std::size_t>(bin.samples));
  for (std::int64_t sample = 0; sample < std::ssize(samples); ++sample) {
    bin.for_each_tap(sample, size, collect(samples[sample]));
  }
  return samples;
}

/// For each sample of a bin of a region, given as left, top, right and bottom.
std::vector<Neighbours> roi_samples(const kit::Call& call, std::span<const double> roi, const Index& bin) {
  const kit::RoiSampler sampler(call.node());
  const auto along = [&](int axis) {
    const double first = checked_corner(roi[1 - axis] * sampler.scale);
    return sampler.bin(first, checked_corner(roi[3 - axis] * sampler.scale), bin[axis], call.output().size(2 + axis));
  };
  const kit::RoiBin down = along(0);
  const kit::RoiBin across = along(1);
  if (std::max({down.samples, across.samples, down.samples * across.samples}) > kit::RoiBin::most_samples) {
    kit::invalid("a bin may have at most 2^24 samples, got ", down.samples, " by ", across.samples);
  }
  const std::int64_t width = call.input(0).size(3);
  const std::vector<Neighbours> columns = bin_samples(across, width);
  std::vector<Neighbours> samples;
  for (const Neighbours& row : bin_samples(down, call.input(0).size(2))) {
    for (const Neighbours& column : columns) {
      samples.push_back(extend(row, column, width));
    }
  }
  return samples;
}

double mean_sample(const Doubles& input, std::int64_t first, const std::vector<Neighbours>& samples) {
  double sum = 0;
  for (const Neighbours& sample : samples) {
    sum += interpolate(input, first, sample);
  }
  return sum / static_cast<double>(samples.size());
}

/// ONNX takes the largest weighted neighbour, and not the largest interpolated value.
double largest_term(const Doubles& input, std::int64_t first, const std::vector<Neighbours>& samples) {
  double largest = -std::numeric_limits<double>::infinity();
  for (const Neighbours& sample : samples) {
    largest = sample.empty() ? std::max(largest, 0.0) : largest;
    for (const Neighbour& neighbour : sample) {
      largest = std::max(largest, neighbour.weight * input[first + neighbour.offset]);
    }
  }
  return largest;
}

void roi_align(const kit::Call& call) {
  const kit::Sizes shape = call.output().shape();
  const Integers strides = kit::contiguous_strides(shape);
  const Doubles input = read_doubles(call.input(0));
  const Doubles rois = read_doubles(call.input(1));
  const Doubles batch_indices = read_doubles(call.input(2));
  const auto reduce = call.node().text("mode") == "avg" ? mean_sample : largest_term;
  Doubles output(call.output().count());
  for (std::int64_t roi = 0; roi < shape[0]; ++roi) {
    for (const Index& bin : Indices(shape.subspan(2))) {
      const std::vector<Neighbours> samples = roi_samples(call, std::span(rois).subspan(4 * roi, 4), bin);
      for (std::int64_t channel = 0; channel < shape[1]; ++channel) {
        const std::int64_t first = image_start(call.input(0), batch_indices[roi], channel);
        output[offset_of(Index{roi, channel, bin[0], bin[1]}, strides)] =
            samples.empty() ? 0 : reduce(input, first, samples);
      }
    }
  }
  write_all(call.output(), output);
}

void max_roi_pool(const kit::Call& call) {
  const kit::Tensor image = call.input(0);
  const Doubles input = read_doubles(image);
  const Doubles rois = read_doubles(call.input(1));
  const double scale = call.node().real("spatial_scale");
  Doubles output;
  for (const Index& index : Indices(call.output().shape())) {
    // The batch index, then left, top, right and bottom, all inclusive.
    const std::span<const double> roi = std::span(rois).subspan(5 * index[0], 5);
    // Scaled as float32, in which 5 * 0.7 is the tie that it was meant to be.
    const auto element = [&](double place) { return std::round(static_cast<float>(checked_corner(place * scale))); };
    const auto edge = [&](std::int64_t axis, bool is_end) {
      const double start = element(roi[4 - axis]);
      const double length = std::max(element(roi[6 - axis]) - start + 1, 1.0);
      const double along =
          static_cast<double>(index[axis] + (is_end ? 1 : 0)) * length / static_cast<double>(call.output().size(axis));
      const double point = start + (is_end ? std::ceil(along) : std::floor(along));
      return std::clamp<std::int64_t>(static_cast<std::int64_t>(point), 0, image.size(axis));
    };
    const std::int64_t first = image_start(image, roi[0], index[1]);
    const Integers corner{edge(2, false), edge(3, false)};
    const Integers sizes{edge(2, true) - corner[0], edge(3, true) - corner[1]};
    double largest = kit::product(sizes) == 0 ? 0 : -std::numeric_limits<double>::infinity();
    for (const Index& step : Indices(sizes)) {
      largest = std::max(largest, input[first + ((corner[0] + step[0]) * image.size(3)) + corner[1] + step[1]]);
    }
    output.push_back(largest);
  }
  write_all(call.output(), output);
}

/// The boxes whose scores pass the threshold, best first.
Integers ranked_boxes(std::span<const double> scores, kit::Tensor threshold) {
  Integers ranked;
  for (std::int64_t box = 0; box < std::ssize(scores); ++box) {
    if (threshold ? scores[box] > read_one<double>(threshold) : !std::isnan(scores[box])) {
      ranked.push_back(box);
    }
  }
  std::ranges::stable_sort(ranked, [&](std::int64_t left, std::int64_t right) { return scores[left] > scores[right]; });
  return ranked;
}

void non_max_suppression(const kit::Call& call) {
  const bool is_centered = call.node().flag("center_point_box");
  const kit::Sizes shape = call.input(1).shape();
  const Doubles scores = read_doubles(call.input(1));
  const std::int64_t most = call.input(2) ? read_one<std::int64_t>(call.input(2)) : 0;
  const double threshold = call.input(3) ? read_one<double>(call.input(3)) : 0;
  if (std::isnan(threshold) || threshold < 0 || threshold > 1) {
    kit::invalid("iou_threshold must be from 0 to 1, got ", threshold);
  }
  Integers selected;
  for (std::int64_t lane = 0; lane * shape[2] < std::ssize(scores); ++lane) {
    const std::int64_t sample = lane / shape[1];
    std::vector<kit::BoundingBox> kept;
    for (const std::int64_t index : ranked_boxes(std::span(scores).subspan(lane * shape[2], shape[2]), call.input(4))) {
      const kit::BoundingBox box(call.input(0).data<float>() + (4 * ((sample * shape[2]) + index)), is_centered);
      const auto overlaps = [&](const auto& better) { return box.intersection_over_union(better) > threshold; };
      if (std::ssize(kept) < most && std::ranges::none_of(kept, overlaps)) {
        kept.push_back(box);
        selected.insert(selected.end(), {sample, lane % shape[1], index});
      }
    }
  }
  write_all(call.size_output(0, Integers{std::ssize(selected) / 3, 3}), selected);
}

}  // namespace

void add_box_kernels(kit::Registry& registry) {
  registry.kernel("RoiAlign", roi_align);
  registry.kernel("MaxRoiPool", max_roi_pool);
  registry.kernel("NonMaxSuppression", non_max_suppression);
}

}  // namespace tenon::reference::nn
