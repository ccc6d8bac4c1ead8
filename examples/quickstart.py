"""Sums each row of a matrix. The loop is the plain one: haul makes it a pipeline, on whatever copy engine the chip has."""

import numpy as np

import haul


def row_sums(b: haul.Builder, threads: int = 256, stages: int = 3) -> None:
    x = b.view("x", haul.f32, 2, rows_aligned=16, dim_multiples={1: 4})
    y = b.view("y", haul.f32, 1, "write")
    b.block(threads)
    b.grid(x.shape[0])
    tile = b.shared("tile", haul.f32, threads)
    row, me, total = b.block_id(), b.thread_id(), b.var(0.0)
    for at in b.range(0, x.shape[1], threads, stages=stages):
        b.copy_tile(tile, x.at[row, at])  # zeros past the row's end
        total += tile[me]
    whole = b.block_reduce(total)
    with b.if_(me == 0):
        y[row] = whole


if __name__ == "__main__":
    x = np.arange(16 * 5000, dtype=np.float32).reshape(16, 5000) % 97
    y = np.zeros(16, np.float32)
    device = haul.Device()  # a GPU if there is one; else the CPU, which also looks for races
    device.load(haul.build(row_sums, stages=4))(x, y)
    right = int((y == x.sum(axis=1)).sum())
    print(f"On {device.info.id}, {right} of 16 sums are right.")
    raise SystemExit(right != 16)
