"""Copies and pickles of what holds a C handle."""

import copy
import gc
import io
import pickle

import numpy as np
import pytest
from samples import scale

import haul

COPIERS = [copy.copy, copy.deepcopy]


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


def doubles(function):
    y = np.zeros((2, 50), np.float32)
    function(np.ones_like(y), y, 2)
    return (y == 2).all()


@pytest.mark.parametrize("copier", [*COPIERS, pickled])
def test_a_copy_outlives_its_original(copier, tmp_path):
    device, kernel = copier(haul.Device("cpu:gfx942")), copier(haul.build(scale))
    options = copier(haul.CompileOptions(cache=copier(haul.Cache(tmp_path / "mine", memory=False))))
    program = copier(kernel.compile("gfx942", options))
    gc.collect()
    assert device.info == haul.Device("cpu:gfx942").info and doubles(device.load(program))
    assert doubles(device.load(kernel, options)) and options.cache.count("disk_hits") == 1 and (tmp_path / "mine").exists()


def test_pickles_that_were_stored_earlier_open(cpu):
    class Earlier(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class("haul.compiling" if module.startswith("haul") else module, name)

    kernel = haul.build(scale)
    for thing in (kernel, kernel.compile(cpu.info.target)):
        assert doubles(cpu.load(Earlier(io.BytesIO(pickle.dumps(thing))).load()))


@pytest.mark.parametrize("copier", COPIERS)
def test_what_does_not_change_is_its_own_copy(cpu, copier):
    b, function = haul.Builder("k"), cpu.load(haul.build(scale))
    for thing in (cpu, haul.build(scale), function.program, function, haul.Cache(), b.thread_id(), b.view("x", haul.f32, 1)):
        assert copier(thing) is thing


@pytest.mark.parametrize("copier", [*COPIERS, pickled])
@pytest.mark.parametrize(
    "make",
    [
        lambda cpu: cpu.stream(),
        lambda cpu: cpu.event(),
        lambda cpu: cpu.load(haul.build(scale)).bind(np.ones((1, 1), "f4"), np.ones((1, 1), "f4"), 2),
        lambda cpu: haul.Tuner(scale, {"stages": [1]}, device=cpu),
        lambda cpu: haul.Builder("k"),
        lambda cpu: haul.Builder("k").var(0),
    ],
)
def test_the_others_refuse(cpu, make, copier):
    thing = make(cpu)
    with pytest.raises(
        TypeError, match=rf"a haul\.{type(thing).__name__} cannot be {'pickled' if copier is pickled else 'copied'}"
    ):
        copier(thing)


def test_what_has_no_saved_form_names_what_has(cpu):
    with pytest.raises(TypeError, match="pickle its program"):
        pickle.dumps(cpu.load(haul.build(scale)))
    with pytest.raises(TypeError, match="pickle the finished kernel"):
        pickle.dumps(haul.Builder("k").thread_id())
