// Region attention after the projection's matrix product. CUDA uses Triton kernels instead.
// Questions are taken in `order`, which sorts them by image, so an image is read while it is warm.
#pragma once

#include "core/functions.h"
#include "programs/dropout.h"

namespace vqafast {

struct AttentionImages {
  VQ_ARGUMENT(Tensor, order);
  VQ_ARGUMENT(Tensor, region_counts);
  VQ_ARGUMENT(int64_t, images);
  VQ_ARGUMENT(int64_t, regions);

  struct Image {
    int64_t first_row, count;
    float poison;
  };

  VQ_INLINE Image image_at(int64_t index) const {
    const CheckedId image = check_id(index, images);
    const int64_t count = region_counts ? region_counts[image.index].integer() : regions;
    const CheckedId last = check_id(count - 1, regions);
    return {image.index * regions, last.index + 1, image.poison + last.poison};
  }
};

VQ_INLINE Real relu(Real x) { return x < 0.0f ? 0.0f : x; }

// A row is a question: its regions' scores, their softmax, and the pooled features.
struct AttentionForward : AttentionImages, DropoutMask {
  VQ_ARGUMENT(Tensor, features);
  VQ_ARGUMENT(Tensor, projection);
  VQ_ARGUMENT(Tensor, probe);
  VQ_ARGUMENT(Tensor, image_index);
  VQ_ARGUMENT(Tensor, pooled);
  VQ_ARGUMENT(Tensor, weights);
  VQ_ARGUMENT(int64_t, hidden);
  VQ_ARGUMENT(int64_t, depth);

  VQ_INLINE void operator()(const Executor& executor, int64_t place) const {
    const int64_t question = order[place].integer();
    const Image image = image_at(image_index[question].integer());
    const Row scores = scratch_row(executor, 0), total = scratch_row(executor, 1);
    const Row asks = probe[question].floats(), shares = weights[question];
    const RandomStream stream(rng);
    for (int64_t region = 0; region < image.count; ++region) {
      const Row projected = projection[image.first_row + region];
      const RandomRow random = stream[question * regions + region];
      const float score = sum(executor, hidden, [&](Column column) {
        return thin(random, column, relu(projected[column])) * asks[column];
      });
      scores.set(executor, region, score + image.poison);
    }

    const Softmax normaliser = softmax(executor, image.count, scores);
    executor.for_each(regions, [&](Column column) { shares.store(column, splat(0.0f)); });
    executor.for_each(image.count, [&](Column column) {
      shares.store(column, normaliser.probability(scores[column]));
    });

    for (int64_t region = 0; region < image.count; ++region) {
      const Row values = features[image.first_row + region];
      const float share = shares.number(region);
      executor.for_each(depth, [&](Column column) {
        total.accumulate(column, share * values[column], region == 0);
      });
    }
    const Row out = pooled[question];
    executor.for_each(depth, [&](Column column) { out.store(column, total[column]); });
  }
};

// A row is a question: the gradient of its scores, back through pooling and softmax.
struct AttentionScoreGradients : AttentionImages {
  VQ_ARGUMENT(Tensor, features);
  VQ_ARGUMENT(Tensor, image_index);
  VQ_ARGUMENT(Tensor, weights);
  VQ_ARGUMENT(Tensor, grad_pooled);
  VQ_ARGUMENT(Tensor, grad_weights);
  VQ_ARGUMENT(Tensor, grad_scores);
  VQ_ARGUMENT(int64_t, depth);

  VQ_INLINE void operator()(const Executor& executor, int64_t place) const {
    const int64_t question = order[place].integer();
    const Image image = image_at(image_index[question].integer());
    const Row by_share = scratch_row(executor, 0), upstream = scratch_row(executor, 1);
    const Row shares = weights[question], given = grad_pooled[question];
    executor.for_each(depth, [&](Column column) { upstream.store(column, given[column]); });
    for (int64_t region = 0; region < image.count; ++region) {
      const Row values = features[image.first_row + region];
      const float pull =
          sum(executor, depth, [&](Column column) { return upstream[column] * values[column]; });
      by_share.set(executor, region, pull + grad_weights[question].number(region));
    }
    const float mean = sum(executor, image.count,
                           [&](Column column) { return shares[column] * by_share[column]; });
    executor.for_each(image.count, [&](Column column) {
      grad_scores[question].store(column, shares[column] * (by_share[column] - mean));
    });
  }
};

// A row is an image: the gradients of its projection, its share of the bias's, and its questions'.
struct AttentionProjectionGradients : AttentionImages, DropoutMask {
  VQ_ARGUMENT(Tensor, projection);
  VQ_ARGUMENT(Tensor, probe);
  VQ_ARGUMENT(Tensor, starts);
  VQ_ARGUMENT(Tensor, grad_scores);
  VQ_ARGUMENT(Tensor, grad_projection);
  VQ_ARGUMENT(Tensor, grad_probe);
  VQ_ARGUMENT(Tensor, grad_bias_by_image);
  VQ_ARGUMENT(int64_t, hidden);

  VQ_INLINE void operator()(const Executor& executor, int64_t index) const {
    const Image image = image_at(index);
    const int64_t first = starts[index].integer(), end = starts[index + 1].integer();
    const Row total = scratch_row(executor, 0);
    const Row grad_bias = grad_bias_by_image[index].floats();
    const RandomStream stream(rng);
    for (int64_t region = 0; region < regions; ++region) {
      const Row projected = projection[image.first_row + region];
      const bool used = region < image.count && first < end;
      for (int64_t place = first; used && place < end; ++place) {
        const int64_t question = order[place].integer();
        const Row asks = probe[question].floats();
        const Row grad_asks = grad_probe[question].floats();
        const RandomRow random = stream[question * regions + region];
        const Real by_score = splat(grad_scores[question].number(region));
        executor.for_each(hidden, [&](Column column) {
          const Real kept = thin(random, column, by_score);
          grad_asks.accumulate(column, kept * relu(projected[column]), region == 0);
          total.accumulate(column, kept * asks[column], place == first);
        });
      }
      const Row out = grad_projection[image.first_row + region];
      executor.for_each(hidden, [&](Column column) {
        Real slope = splat(0.0f);
        if (used) slope = projected[column] <= 0.0f ? 0.0f : total[column];
        out.store(column, slope);
        grad_bias.accumulate(column, slope, region == 0);
      });
    }
  }
};

}  // namespace vqafast
