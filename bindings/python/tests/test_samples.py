"""Samples of a launch's blocks, the checker's memory, and progress."""

import threading

import numpy as np
import pytest

import haul


def mark(b):
    y = b.view("y", haul.i32, 1, "write")
    b.block(1)
    b.grid(y.shape[0])
    y[b.block_id()] = 1


def spin(b):
    flag = b.view("flag", haul.i32, 1, "read_write")
    b.block(1)
    b.grid(1)
    for _ in b.range(b.constant(2**60)):
        with b.if_(flag.at[0].atomic_load(scope="system") != 0):
            b.break_()


def test_a_sample_warns_and_leaves_the_rest_unwritten(cpu):
    function, y = cpu.load(haul.build(mark)), np.zeros(8, np.int32)
    with pytest.warns(haul.SampleWarning, match="only 4 of the 8 blocks ran") as caught:
        launch = function(y, checks=haul.Checks(sample_blocks=4))
    assert caught[0].filename == __file__
    assert y.tolist() == [1, 1, 0, 0, 0, 0, 1, 1]
    assert launch.progress == haul.Progress(blocks=8, blocks_to_run=4, blocks_done=4, trips=0)


def test_a_run_that_will_not_fit_offers_a_sample(cpu):
    y = np.zeros(1 << 20, np.int32)
    with pytest.raises(haul.OutOfMemoryError, match=r"check a sample such as \d+ of its 1048576 blocks \(sample_blocks"):
        cpu.load(haul.build(mark))(y, checks=haul.Checks(memory_limit=1 << 20))
    assert not y.any()
    with pytest.raises(haul.ArgumentError, match="sample_blocks is -1"):
        haul.Checks(sample_blocks=-1)


@pytest.mark.parametrize("in_thread", [False, True])
def test_progress_comes_during_the_run(cpu, in_thread):
    flag, seen = np.zeros(1, np.int32), []

    def hear(progress):
        seen.append(progress)
        flag[0] = progress.trips > 0

    launch = cpu.load(haul.build(spin)).bind(flag, checks=haul.Checks(step_limit=2**62, progress=hear))
    if in_thread:
        thread = threading.Thread(target=launch.run)
        thread.start()
        thread.join()
    else:
        launch.run()
    assert next(each for each in seen if each.trips).blocks_done == 0
    assert seen[-1].blocks_done == 1


def test_an_exception_from_the_listener_stops_the_run(cpu):
    with pytest.raises(ZeroDivisionError):
        cpu.load(haul.build(spin))(np.zeros(1, np.int32), checks=haul.Checks(step_limit=2**62, progress=lambda _: 1 / 0))
