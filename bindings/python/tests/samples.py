"""Kernels that several tests use."""

import inspect

import haul


def line():
    return inspect.currentframe().f_back.f_lineno


def scale(b, dtype=haul.f32, threads=32, stages=2):
    x, y, alpha = b.view("x", dtype, 2), b.view("y", dtype, 2, "write"), b.param("alpha", haul.f32)
    b.block(threads)
    b.grid(x.shape[0])
    tile, row, me = b.shared("tile", dtype, threads), b.block_id(), b.thread_id()
    for at in b.range(0, x.shape[1], threads, stages=stages):
        b.copy_tile(tile, x.at[row, at])
        with b.if_(at + me < x.shape[1]):
            y[row, at + me] = (tile[me].to(haul.f32) * alpha).to(dtype)
