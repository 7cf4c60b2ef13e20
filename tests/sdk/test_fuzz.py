"""Damaged input gives one of our errors or a result, and never anything else."""

import json
import os
import shutil
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emg2speech import Emg2SpeechError, Synthesizer
from emg2speech.bundles import Bundle, describe
from emg2speech.cli.inspection import inspect_file
from tests.sdk.test_formats import VARIANTS
from tests.support import HELLO, ROOT

ROUNDS = settings(max_examples=int(os.environ.get("EMG2SPEECH_FUZZ_ROUNDS", "150")))
DELSYS = "Label: S: EMG 1 Sampling frequency: 1.2e+003 Number of points: 9 Unit: V\nX[s],S: EMG 1\n"
OPENSIGNALS = """# OpenSignals Text File Format
# {"d": {"column": ["n", "A1"], "label": ["A1"], "sensor": ["EMG"], "sampling rate": 1000}}\n"""
SEEDS = [text[:5000].rpartition("\n")[0].encode() for text in VARIANTS.values()] + [
    (header + "".join(f"{i / 1200}\t{i % 7}\n" for i in range(60))).replace("\t", separator).encode()
    for header, separator in ((DELSYS, ","), (OPENSIGNALS, "\t"))
]
TOKENS = [
    b"",
    b"\n",
    b",",
    b";",
    b"\t",
    b'"',
    b"#",
    b"\0",
    b"\xff",
    b"nan",
    b"1e999",
    b"-",
    b"time",
    b"fs=0\n",
    b"9" * 30,
]
EDITS = st.lists(
    st.tuples(st.integers(0, 300) | st.integers(0, 5000), st.integers(0, 40), st.sampled_from(TOKENS)), max_size=4
)
VALUES = st.sampled_from([None, True, -1, 0, 1, 3, 10**6, 10**12, 1e-9, 1e300, "", "../x", "mel", "whole", [], [0], {}])


def edited(content, edits):
    for start, length, token in edits:
        content = content[:start] + token + content[start + length :]
    return content


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def read_and_speak(demo, path):
    with suppress(Emg2SpeechError):
        assert str(inspect_file(path, None, {}, None))
        assert np.isfinite(demo.synthesize(path).samples).all()


@ROUNDS
@given(seed=st.integers(0, len(SEEDS) - 1), edits=EDITS)
def test_tables(demo, scratch, seed, edits):
    (scratch / "emg.csv").write_bytes(edited(SEEDS[seed], edits))
    read_and_speak(demo, scratch / "emg.csv")


@ROUNDS
@given(edits=EDITS, key=st.sampled_from(["sample_rate_hz", "units", "mains_hz", "SamplingFrequency"]), value=VALUES)
def test_arrays_and_sidecars(demo, scratch, edits, key, value):
    np.save(scratch / "emg.npy", np.load(HELLO)[:200])
    (scratch / "emg.npy").write_bytes(edited((scratch / "emg.npy").read_bytes(), [(s, len(t), t) for s, _, t in edits]))
    (scratch / "emg.json").write_text(json.dumps({key: value}))
    try:
        read_and_speak(demo, scratch / "emg.npy")
    finally:
        (scratch / "emg.json").unlink()


def places(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places(child)


@ROUNDS
@given(place=st.integers(0, 200), value=VALUES, remove=st.booleans())
def test_manifests(scratch, place, value, remove):
    bundle = shutil.copytree(ROOT / "tests/stored/bundle-1", scratch / "bundle", dirs_exist_ok=True)
    manifest = json.loads((bundle / "manifest.json").read_text())
    found = list(places(manifest))
    node, key = found[place % len(found)]
    node.pop(key) if remove else node.__setitem__(key, value)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with suppress(Emg2SpeechError), Synthesizer(bundle, threads=1) as synth:
        assert describe(Bundle.open(bundle).manifest)
        assert np.isfinite(synth.synthesize(np.load(HELLO)[:100]).samples).all()
