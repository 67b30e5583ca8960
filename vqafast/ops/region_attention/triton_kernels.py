"""Triton kernels of region attention. The shapes are those of `workload.py`.

Offsets are int64, since a feature tensor can pass 2^31 elements. No kernel uses atomics.
"""

import triton
import triton.language as tl

COUNTER_STEP = tl.constexpr(0x9E3779B9)


@triton.jit
def _scramble(word: tl.tensor) -> tl.tensor:
    word = (word ^ (word >> 16)) * 0x85EBCA6B
    word = (word ^ (word >> 13)) * 0xC2B2AE35
    return word ^ (word >> 16)


@triton.jit
def _thin(
    values: tl.tensor, rng: tl.tensor, drop_below: int, rows: tl.tensor, columns: tl.tensor
) -> tl.tensor:
    """A [rows, columns] tile with its dropped entries zeroed, by the hash of ops/random.py."""
    if rng is not None:
        key = tl.zeros((1,), tl.uint32)
        for word in tl.static_range(2):
            value = tl.load(rng + word)
            key = _scramble((key + COUNTER_STEP) ^ value.to(tl.uint32))
            key = _scramble((key + COUNTER_STEP) ^ (value >> 32).to(tl.uint32))
        row_keys = _scramble(key + rows.to(tl.uint32) * COUNTER_STEP)
        draws = _scramble(row_keys[:, None] ^ (columns.to(tl.uint32) * COUNTER_STEP)[None, :]) >> 8
        values = tl.where(draws.to(tl.int32) < drop_below, 0.0, values)
    return values


@triton.jit
def _real_regions(
    image: tl.tensor, region_counts: tl.tensor, images: int, regions: int
) -> tuple[tl.tensor, tl.tensor]:
    """How many regions of `image` may be read, and NaN if its index or count is bad, else 0."""
    valid = (image >= 0) & (image < images)
    count = regions
    if region_counts is not None:
        count = tl.load(region_counts + image, mask=valid, other=0)
        valid = valid & (count >= 1) & (count <= regions)
    return tl.where(valid, count, 0), tl.where(valid, 0.0, float("nan"))


@triton.jit
def project_and_score(
    features: tl.tensor,
    feature_stride: int,
    proj_weight: tl.tensor,
    proj_bias: tl.tensor,
    probe: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    rng: tl.tensor,
    drop_below: int,
    projection: tl.tensor,
    partial_scores: tl.tensor,
    images: int,
    regions: int,
    hidden: int,
    depth: int,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
    STRIP: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """One tile of the projection, scored against its images' questions while it is in cache.

    partial_scores is [B, K, tiles along H].
    """
    column_tiles = tl.cdiv(hidden, COLUMNS)
    # Neighbouring programs share their rows of features, which then come from L2.
    column_tile = tl.program_id(0) % column_tiles
    first_row = (tl.program_id(0) // column_tiles) * ROWS
    rows = first_row + tl.arange(0, ROWS)
    columns = column_tile * COLUMNS + tl.arange(0, COLUMNS)
    row_in, column_in = rows < images * regions, columns < hidden
    steps = tl.arange(0, STEP)
    left = features + rows.to(tl.int64)[:, None] * feature_stride + steps[None, :]
    right = proj_weight + columns.to(tl.int64)[None, :] * depth + steps[:, None]
    tile = tl.zeros((ROWS, COLUMNS), tl.float32)
    for done in range(0, depth, STEP):
        step_in = steps < depth - done
        tile = tl.dot(
            tl.load(left + done, mask=row_in[:, None] & step_in[None, :], other=0.0),
            tl.load(right + done, mask=step_in[:, None] & column_in[None, :], other=0.0),
            tile,
            input_precision=PRECISION,
        )
    tile += tl.load(proj_bias + columns, mask=column_in, other=0.0).to(tl.float32)[None, :]
    places = rows.to(tl.int64)[:, None] * hidden + columns[None, :]
    inside = row_in[:, None] & column_in[None, :]
    tl.store(projection + places, tile.to(projection.dtype.element_ty), mask=inside)

    # The tile is read back from cache, an image's strip at a time. Scoring it whole takes all 255
    # registers, and then no second block can multiply while this one scores.
    tl.debug_barrier()
    end_row = tl.minimum(first_row + ROWS, images * regions)
    for image in range(first_row // regions, tl.cdiv(end_row, regions)):
        image_end = tl.minimum(end_row, (image + 1) * regions)
        for strip in range(tl.maximum(first_row, image * regions), image_end, STRIP):
            strip_rows = strip + tl.arange(0, STRIP)
            strip_in = strip_rows < image_end
            values = tl.load(
                projection + strip_rows.to(tl.int64)[:, None] * hidden + columns[None, :],
                mask=strip_in[:, None] & column_in[None, :],
                other=0.0,
            ).to(tl.float32)
            values = tl.where(values < 0, 0.0, values)
            for place in range(tl.load(starts + image), tl.load(starts + image + 1)):
                question = tl.load(order + place)
                asks = tl.load(probe + question * hidden + columns, mask=column_in, other=0.0)
                score_rows = (question - image) * regions + strip_rows
                kept = _thin(values, rng, drop_below, score_rows, columns)
                scores = tl.sum(kept * asks[None, :], 1)
                tl.store(
                    partial_scores + score_rows * column_tiles + column_tile, scores, mask=strip_in
                )


@triton.jit
def softmax_and_pool(
    features: tl.tensor,
    feature_stride: int,
    partial_scores: tl.tensor,
    column_tiles: int,
    image_index: tl.tensor,
    order: tl.tensor,
    region_counts: tl.tensor,
    pooled: tl.tensor,
    weights: tl.tensor,
    images: int,
    regions: int,
    depth: int,
    REGIONS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One question's weights, and one tile of its pooled features."""
    depth_tiles = tl.cdiv(depth, COLUMNS)
    depth_tile = tl.program_id(0) % depth_tiles
    question = tl.load(order + tl.program_id(0) // depth_tiles)
    image = tl.load(image_index + question)
    count, poison = _real_regions(image, region_counts, images, regions)
    region = tl.arange(0, REGIONS)
    real = region < count
    score_rows = question * regions + region
    scores = tl.zeros((REGIONS,), tl.float32)
    for tile in range(column_tiles):
        scores += tl.load(partial_scores + score_rows * column_tiles + tile, mask=real, other=0.0)
    scores = tl.where(real, scores, -float("inf"))
    mass = tl.exp(scores - tl.max(scores))
    shares = mass / tl.sum(mass) + poison
    if depth_tile == 0:
        tl.store(weights + score_rows, shares, mask=region < regions)

    columns = depth_tile * COLUMNS + tl.arange(0, COLUMNS)
    values = tl.load(
        features + (image * regions + region)[:, None] * feature_stride + columns[None, :],
        mask=real[:, None] & (columns < depth)[None, :],
        other=0.0,
    )
    total = tl.sum(shares[:, None] * values.to(tl.float32), 0)
    tl.store(
        pooled + question * depth + columns, total.to(pooled.dtype.element_ty), mask=columns < depth
    )


@triton.jit
def score_gradients(
    features: tl.tensor,
    feature_stride: int,
    image_index: tl.tensor,
    order: tl.tensor,
    region_counts: tl.tensor,
    weights: tl.tensor,
    grad_pooled: tl.tensor,
    grad_weights: tl.tensor,
    grad_scores: tl.tensor,
    images: int,
    regions: int,
    depth: int,
    REGIONS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """The gradient of one question's scores, back through pooling and softmax."""
    question = tl.load(order + tl.program_id(0))
    image = tl.load(image_index + question)
    count, _ = _real_regions(image, region_counts, images, regions)
    region = tl.arange(0, REGIONS)
    real = region < count
    feature_rows = features + (image * regions + region)[:, None] * feature_stride
    pulls = tl.zeros((REGIONS, COLUMNS), tl.float32)
    for done in range(0, depth, COLUMNS):
        columns = done + tl.arange(0, COLUMNS)
        column_in = columns < depth
        upstream = tl.load(grad_pooled + question * depth + columns, mask=column_in, other=0.0)
        values = tl.load(
            feature_rows + columns[None, :], mask=real[:, None] & column_in[None, :], other=0.0
        )
        pulls += values.to(tl.float32) * upstream.to(tl.float32)[None, :]
    places = question * regions + region
    by_share = tl.sum(pulls, 1) + tl.load(grad_weights + places, mask=real, other=0.0)
    shares = tl.load(weights + places, mask=region < regions, other=0.0)
    tl.store(
        grad_scores + places, shares * (by_share - tl.sum(shares * by_share)), mask=region < regions
    )


@triton.jit
def projection_gradients(
    projection: tl.tensor,
    probe: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    rng: tl.tensor,
    drop_below: int,
    grad_scores: tl.tensor,
    grad_projection: tl.tensor,
    grad_probe: tl.tensor,
    grad_bias_by_image: tl.tensor,
    regions: int,
    hidden: int,
    REGIONS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """One tile of one image's gradient, summed over its questions in a fixed order."""
    column_tiles = tl.cdiv(hidden, COLUMNS)
    image = (tl.program_id(0) // column_tiles).to(tl.int64)
    columns = (tl.program_id(0) % column_tiles) * COLUMNS + tl.arange(0, COLUMNS)
    region = tl.arange(0, REGIONS)
    region_in, column_in = region < regions, columns < hidden
    places = (image * regions + region)[:, None] * hidden + columns[None, :]
    inside = region_in[:, None] & column_in[None, :]
    values = tl.load(projection + places, mask=inside, other=0.0).to(tl.float32)
    values = tl.where(values < 0, 0.0, values)
    total = tl.zeros((REGIONS, COLUMNS), tl.float32)
    for place in range(tl.load(starts + image), tl.load(starts + image + 1)):
        question = tl.load(order + place)
        score_rows = question * regions + region
        by_score = tl.load(grad_scores + score_rows, mask=region_in, other=0.0)
        kept = _thin(
            tl.broadcast_to(by_score[:, None], (REGIONS, COLUMNS)),
            rng,
            drop_below,
            score_rows,
            columns,
        )
        asks = tl.load(probe + question * hidden + columns, mask=column_in, other=0.0)
        total += kept * asks[None, :]
        tl.store(grad_probe + question * hidden + columns, tl.sum(kept * values, 0), mask=column_in)
    total = tl.where(values <= 0, 0.0, total)
    # The gradient may overwrite the projection, which another warp could still be reading.
    tl.debug_barrier()
    tl.store(grad_projection + places, total.to(grad_projection.dtype.element_ty), mask=inside)
    tl.store(grad_bias_by_image + image * hidden + columns, tl.sum(total, 0), mask=column_in)
