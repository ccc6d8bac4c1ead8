"""One decoding step of attention over a paged cache. Sequences differ in length, and a table gives each one's pages.

A block takes one sequence, and the query heads that share its keys. The pipeline reads the table ahead, and never past its end.
"""

import math

import numpy as np

import haul

HEADS, SIZE, PAGE = 16, 64, 32


def attend(b: haul.Builder, target: haul.Target) -> None:
    q = b.view("q", haul.f16, (None, HEADS, SIZE), rows_aligned=16)
    keys, values = (b.view(name, haul.f16, (None, PAGE, SIZE), rows_aligned=16) for name in ("keys", "values"))
    table, lengths = b.view("table", haul.i32, 2), b.view("lengths", haul.i32, 1)
    out = b.view("out", haul.f16, (None, HEADS, SIZE), "write", rows_aligned=16)
    b.block(target.warp_size)
    b.grid(q.shape[0])
    sequence = b.block_id()
    length = lengths[sequence]
    queries, page_keys, page_values = (
        b.shared(name, haul.f16, rows, SIZE) for name, rows in (("qs", HEADS), ("ks", PAGE), ("vs", PAGE))
    )
    sums, peak, total = b.accumulator("sums", HEADS, SIZE), b.accumulator("peak", HEADS), b.accumulator("total", HEADS)
    for (i,) in peak.elements():
        peak[i] = -math.inf
    b.copy_tile(queries, q.at[sequence, 0, 0])

    for number in b.range(haul.ceil_div(length, PAGE), stages=3):
        page = table[sequence, number]
        b.copy_tile(page_keys, keys.at[page, 0, 0])
        b.copy_tile(page_values, values.at[page, 0, 0])
        scores, risen, added = b.accumulator("scores", HEADS, PAGE), b.accumulator("risen", HEADS), b.accumulator("added", HEADS)
        b.mma(scores, queries, page_keys.T)
        for i, j in scores.elements():
            scores[i, j] = haul.select(
                number * PAGE + j < length, scores[i, j] * (math.log2(math.e) / math.sqrt(SIZE)), -math.inf
            )
        b.reduce_rows(risen, scores, "max")
        for (i,) in risen.elements():
            risen[i] = haul.maximum(risen[i], peak[i])
        for i, j in scores.elements():
            scores[i, j] = haul.fast_exp2(scores[i, j] - risen[i])
        for i, j in sums.elements():
            sums[i, j] *= haul.fast_exp2(peak[i] - risen[i])
        b.reduce_rows(added, scores, "add")
        for (i,) in total.elements():
            total[i] = total[i] * haul.fast_exp2(peak[i] - risen[i]) + added[i]
            peak[i] = risen[i]
        b.mma(sums, scores, page_values)

    for i, j in sums.elements():
        sums[i, j] = haul.select(length > 0, sums[i, j] / total[i], 0)
    b.copy_tile(out.at[sequence, 0, 0], sums)


if __name__ == "__main__":
    import sys

    device, random = haul.Device(*sys.argv[1:]), np.random.default_rng(1)
    lengths, table = np.array([1, 0, 32, 150], np.int32), random.permutation(20).astype(np.int32).reshape(4, 5)
    q, out = random.uniform(-2, 2, (2, 4, HEADS, SIZE)).astype(np.float16)
    keys, values = random.uniform(-2, 2, (2, 20, PAGE, SIZE)).astype(np.float16)
    device.load(haul.build(attend, haul.find_target(device.info.target)))(q, keys, values, table, lengths, out)
    for sequence, length in enumerate(lengths):
        k, v = (cache[table[sequence]].reshape(-1, SIZE)[:length].astype(np.float64) for cache in (keys, values))
        weights = np.exp(q[sequence] @ k.T / math.sqrt(SIZE))
        np.testing.assert_allclose(out[sequence], (weights / weights.sum(axis=1, keepdims=True)) @ v, atol=4e-3)
    print(f"On {device.info.id}, all {len(lengths)} sequences are right.")
