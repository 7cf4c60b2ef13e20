"""How many frames a GPU computes, beside how many are needed."""

from dataclasses import dataclass

import numpy as np
import pytest

from benchmarks import ctc, subjects
from emg2speech.runners import Cursor, run_all
from emg2speech.runtime import fixed_sizes, runner_on
from emg2speech_export.bundling.parts import parts_of, vocoder_part
from emg2speech_export.gpu_check.pipeline import V1
from emg2speech_export.models.hifigan import HifiGan


@dataclass
class Counting:
    sizes: tuple
    launches: list
    batches = False

    def run(self, inputs):
        assert inputs["input"].shape[1] in self.sizes
        self.launches.append(inputs["input"].shape[1])
        return {"output": inputs["input"], "next_state": None}


def counted(stage, **uses):
    launches = []
    graphs = {file: Counting(sizes, launches) for file, sizes in fixed_sizes(stage, **uses).items()}
    return runner_on(stage, lambda variant: graphs[variant.file]), launches


def stage_of(name):
    if name == "v1":
        return vocoder_part(HifiGan(V1), causal=True).stage
    return parts_of(ctc.unit_model() if name == "tds" else subjects.full_size(name), None, None)[0].stage


@pytest.mark.parametrize("name", ["v1", "gaddy", "cs-ets", "cgs-ets", "cgs-ets-causal", "filter-bank", "tds"])
def test_padding_adds_little(name):
    stage = stage_of(name)
    runner, launches = counted(stage, files=True, live=False)
    ratios = []
    for needed in range(round(0.5 * stage.frame_rate_hz), round(8 * stage.frame_rate_hz)):
        launches.clear()
        assert run_all(runner, np.zeros((1, needed, 1), np.float32)).shape[1] == needed
        ratios.append(sum(launches) / needed)
    print(f"{name}: {np.mean(ratios):.2f}")
    assert np.mean(ratios) <= 1.35


@pytest.mark.parametrize(("name", "files"), [("cgs-ets-causal", True), ("v1", False)])
def test_a_live_chunk_is_one_launch_or_two(name, files):
    runner, launches = counted(stage_of(name).live, files=files, live=True)
    for frames in range(1, 17):
        launches.clear()
        runner.advance([Cursor(np.zeros((1, frames, 1), np.float32))], False)
        assert sum(launches) == frames
        assert len(launches) <= (1 if frames <= 8 else 2)
