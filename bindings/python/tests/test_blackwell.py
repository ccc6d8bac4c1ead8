"""The builder's methods for what came with sm_100, on the CPU device's model of it."""

import numpy as np
import pytest

import haul

X = np.arange(1, 1 + 9 * 8, dtype=np.int32).reshape(9, 8)


def test_any_four_rows_of_a_map():
    def kernel(b):
        y, x = b.view("y", haul.i32, 2, "write"), b.tensor_map("x", haul.i32, (1, 8))
        b.block(32)
        tile, full, first = b.shared("tile", haul.i32, 4, 8), b.mbarriers("full").at[0], b.thread_id() == 0
        with b.if_(first):
            b.mbarrier_init(full, 1)
            b.fence_proxy()
        b.barrier()
        with pytest.raises(haul.ArgumentError, match="it takes 4 rows, not 3"):
            b.rows_at(x, (7, 0, 7), 0)
        b.tensor_load(tile.at[0, 0], b.rows_at(x, (7, 0, 7, 2), 0), full, when=first, arrive=True)
        b.mbarrier_wait(full, 0)
        b.copy_tile(y.at[0, 0], tile)

    y = np.zeros((4, 8), np.int32)
    haul.Device("cpu:sm_100").load(haul.build(kernel))(y, X, grid=1)
    assert y.tolist() == X[[7, 0, 7, 2]].tolist()


def test_a_loop_over_blocks():
    def kernel(b):
        by = b.view("by", haul.i32, 1, "write")
        b.block(1)
        for block in b.blocks():
            by[block] = b.block_id()

    by = np.zeros(8, np.int32)
    haul.Device("cpu:sm_100").load(haul.build(kernel))(by, grid=8)
    assert by.tolist() == [0] * 6 + [6] * 2


@pytest.mark.parametrize("rows_64", [False, True])
def test_a_product_in_tensor_memory(rows_64):
    def kernel(b):
        y, x = b.view("y", haul.f32, 2, "write"), b.view("x", haul.f32, 2, rows_aligned=16)
        row, top, done = b.thread_id(), 32 * b.warp_id(), b.mbarriers("done").at[0]
        tile, left, sums = b.shared("tile", haul.f32, 128, 8, swizzle=32), *(b.tensor_memory(n, haul.f32, 16) for n in "ls")
        for k in range(8):
            tile[row, k] = x[row, k]
        b.store_cells(sums.at[top, 0], row.to(haul.f32).splat(16))
        with b.if_(row == 0):
            b.mbarrier_init(done, 1)
        b.fence_proxy()
        b.barrier()
        with b.if_(top == 0):
            b.wait(b.copy_to_cells(left.slice(1, 8, 8), tile))
            b.tensor_mma(sums, left.slice(1, 8, 8), tile.slice(0, 16, 16).T, rows_64=rows_64)
            b.mbarrier_arrive_after_products(done)
        b.mbarrier_wait(done, 0)
        y[row, 0] = b.load_cells(sums.at[top, 5])

    x, y, rows = np.arange(1024, dtype=np.float32).reshape(128, 8) % 13, np.zeros((128, 1), np.float32), np.arange(128)
    device = haul.Device("cpu:sm_100")
    assert "tensor_memory" in haul.find_target("sm_100").matrix_units
    device.load(haul.build(kernel))(y, x, grid=1)
    assert y[:, 0].tolist() == (rows + x @ x[21] * (rows % 32 < (16 if rows_64 else 32))).tolist()
