"""The tutorial's own commands, from a simulated speaker on real LSL outlets to speech from the WebSocket."""

import re
import shlex
import subprocess
import sys

import numpy as np
import soundfile
from scipy import signal
from websockets.sync.client import connect

from emg2speech import Conversation, Synthesizer
from emg2speech_export.cli import main as export
from emg2speech_training.cli import main as train
from emg2speech_training.corpora.corpus import Corpus
from tests.serving import read_until, recorder_view, speak, started, stream_to
from tests.speaker import MUSCLES
from tests.support import ROOT, snr_db, succeeds

SENTENCES = ("Yes please.", "No thank you.", "Good night.")


def tutorial_commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def say(speaker, path):
    print(path, file=speaker.stdin, flush=True)
    assert speaker.stdout.readline() == "said\n"


def lag_seconds(recorded, original, rate_hz):
    """Where the original lies in the recording."""
    return (signal.correlate(np.diff(recorded), np.diff(original), "valid").argmax()) / rate_hz


def test_the_whole_way(tmp_path, monkeypatch, lsl_on_loopback):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompts.txt").write_text("\n".join(SENTENCES))
    succeeds(train, "simulate", "--text", "prompts.txt", "-o", "simulated")
    simulated = Corpus.read(tmp_path / "simulated")
    record, *middle, serve = tutorial_commands()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    # There are two streams in reach, so each is named.
    record = ["lsl:face" if word == "lsl" else word for word in record[1:]]
    with (
        subprocess.Popen([sys.executable, ROOT / "tests/speaker.py"], **pipes) as speaker,
        started(*record, "--microphone", "lsl:voice", "--prompts", "prompts.txt") as (recorder, address),
        connect(f"ws://{address}/record", proxy=None, max_queue=None) as keys,
    ):
        # A busy machine may delay the speaker, and the recorder then rightly asks again.
        view = recorder_view(keys, phase="ready")
        for _ in range(15):
            keys.send("next")
            say(speaker, simulated.folder / simulated.utterances[SENTENCES.index(view["prompt"])].emg)
            recorder_view(keys, phase="recording")
            keys.send("next")
            recorder_view(keys, phase="saving")
            while (view := recorder_view(keys))["phase"] not in ("ready", "done"):
                pass
            if view["phase"] == "done":
                break
        assert view["phase"] == "done", view["notice"]
        keys.send("finish")
        assert recorder.wait(30) == 0

    corpus = Corpus.read(tmp_path / "my-corpus")
    assert (corpus.rig.channel_names, corpus.rig.microvolts_per_unit, corpus.rig.mains_hz) == (MUSCLES, 1, 60)
    for row, original in zip(corpus.utterances, simulated.utterances, strict=True):
        emg_lag = lag_seconds(corpus.load(row).samples[:, 0], simulated.load(original).samples[:, 0], 1000)
        sounds = (soundfile.read(each)[0] for each in (corpus.folder / row.audio, simulated.folder / original.audio))
        assert row.text == original.text
        assert emg_lag > 0.45
        assert abs(lag_seconds(*sounds, 22050) - emg_lag) < 0.04

    # A vocoder that has learned nothing holds one tone for seconds, and rounding in its pitch can then fail export.
    briefly = {"fit": ["--epochs", 1], "vocoder": ["--steps", 100]}
    for program, *arguments in middle:
        if program == "emg2speech-train":
            succeeds(train, *arguments, *briefly[arguments[0]])
        else:
            # Three sentences and one epoch leave a word model unsure of everything.
            is_words = "my-voice" in arguments
            succeeds(export, *arguments, *(["--phrases", "prompts.txt", "--min-confidence", 0] if is_words else []))

    emg = corpus.load(corpus.utterances[0]).samples
    with started("serve", "--model", "my-live-voice") as (_, address), stream_to(address, gate=False) as socket:
        assert snr_db(speak(socket, emg)[0], Synthesizer("my-live-voice").synthesize(emg).samples) > 60

    serve = ["lsl:face" if word == "lsl" else word for word in serve[1:]]
    with (
        subprocess.Popen([sys.executable, ROOT / "tests/speaker.py"], **pipes) as speaker,
        started(*serve) as (_, address),
    ):
        with stream_to(address, gate=False) as socket:
            _, messages = speak(socket, emg)
            socket.send('{"type": "say", "text": "good night"}')
            speech, _ = speak(socket, emg[:0])
        conversation = Conversation(Synthesizer("my-voice"), gate=False)
        expected = [*map(conversation.push, np.array_split(emg, len(emg) // 20)), conversation.flush()]
        texts = [transcript.text for reply in expected for transcript in reply.transcripts]
        assert [message["text"] for message in messages if message["type"] == "transcript"] == texts
        assert speech.std() > 0.01

        with stream_to(address, connection={"max_queue": None}, source="amplifier", status=True) as socket:
            for _ in range(5):
                read_until(socket, "status")
            say(speaker, simulated.folder / simulated.utterances[1].emg)
            assert "alternatives" in read_until(socket, "transcript")[1][-1]
