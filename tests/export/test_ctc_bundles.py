"""The CTC systems, from checkpoints to speech and text."""

import argparse
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import emg2speech_export
from emg2speech import BundleError, Recognizer, Recording, RecordingError, Synthesizer, cli
from emg2speech.bundles import Bundle
from emg2speech.preprocessing import Feed
from emg2speech.runners import greedy
from emg2speech.runtime import Search, load_pipeline
from emg2speech_export import torch_graph
from emg2speech_export.bundling.assembly import write_bundle
from emg2speech_export.checkpoints import tacotron
from emg2speech_export.checkpoints.recognize import load_encoder, load_unit_decoder
from emg2speech_export.checkpoints.weights import load_dict
from emg2speech_export.cli import main
from emg2speech_export.errors import CheckpointError
from emg2speech_export.models.layers.carry import Carry, Frames
from tests.support import HELLO, fails, run, run_frames, small_decoder, small_tds, snr_db, succeeds

ARPA = """\\data\\
ngram 1=6
ngram 2=2

\\1-grams:
-9\t<unk>
-99\t<s>\t0
-1\t</s>
-1\tMUM\t0
-1\tMA\t0
-1\tMAH\t0

\\2-grams:
-0.01\t<s> MA
-0.01\tMUM MAH

\\end\\
"""
LEXICON = ";;; A comment\nmum M AH1 M\nma M AH0 # one sound\nmah(2)  m ah\nzebra Z IY\n"
EMG = np.random.default_rng(0).standard_normal((5000, 6)) * (
    1.2 + np.sin(np.outer(np.arange(5000), np.arange(2, 8)) / 500)
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    small_tds().save(folder / "tds.pt")
    small_decoder().save(folder / "decoder.pt")
    (folder / "words.arpa").write_text(ARPA.replace("\n", " \r\n"), encoding="utf-8-sig")
    (folder / "words.dict").write_text(LEXICON, encoding="utf-8-sig")
    return folder


@pytest.fixture(scope="module")
def voice(files):
    text = ["--lexicon", files / "words.dict", "--language-model", files / "words.arpa"]
    succeeds(main, files / "tds.pt", "-o", files / "voice", "--unit-decoder", files / "decoder.pt", *text)
    with Synthesizer(files / "voice") as synth:
        yield synth


@pytest.fixture(scope="module")
def authors(reference, tmp_path_factory):
    """The authors' encoder with Tacotron 2 as the reference ran it: 40 steps, and no dropout."""
    path = reference / "tacotron2/checkpoint.pt"
    out = tmp_path_factory.mktemp("bundles") / "published"
    decoder = tacotron.from_dict(load_dict(path, with_settings_object=True), path, max_steps=40, dropout=0)
    write_bundle(load_encoder(reference / "tds/model.pt", framing="general")[0], None, out, decoder=decoder)
    return load_pipeline(out, engine="cpu"), decoder


def test_tds_equals_the_authors(reference, authors):
    checkpoint = load_encoder(reference / "tds/model.pt", framing="general")[0]
    expected = np.load(reference / "tds/emg.expected.npz")
    emg = reference / "tds/emg.npy"
    scores = np.hstack([expected["unit_logprobs"], expected["phone_logprobs"]])
    frames = Feed(Recording.load(emg), checkpoint.input, checkpoint.preprocessing, "m").preprocessed().frames
    np.testing.assert_allclose(frames, expected["covariance"], atol=2e-4)
    np.testing.assert_allclose(torch_graph.reference(checkpoint.encoder, frames), scores, atol=2e-4)
    np.testing.assert_allclose(run_frames(authors[0].stages[0].runner, frames), scores, atol=2e-4)
    synth = Synthesizer(authors[0].bundle.folder)
    assert synth.speech_units(emg).tolist() == greedy(expected["unit_logprobs"]).tolist()
    assert len(synth.synthesize(emg).samples) == 40 * 256


def mel_of(pipeline, units):
    frames = units
    for loaded in pipeline.stages[2:-1]:
        frames = run_frames(loaded.runner, frames)
    return frames


@torch.no_grad()
def test_tacotron_equals_the_authors(reference, authors):
    pipeline, saved = authors
    expected = np.load(reference / "tacotron2/expected.npz")
    frames = Frames.of(torch.tensor([[[saved.symbols[unit]] for unit in expected["units"]]]))
    gates = []
    with saved.model.decoder.step.gate.register_forward_hook(lambda *arguments: gates.append(arguments[2].item())):
        for network in saved.model.children():
            frames = network(frames, Carry())
    np.testing.assert_allclose(frames.values[0], expected["mel"], atol=2e-4)
    np.testing.assert_allclose(gates, expected["gate_logits"], atol=2e-4)
    repeated = expected["units"].repeat(2)[:, None].astype(np.float32)
    np.testing.assert_allclose(mel_of(pipeline, repeated), expected["mel"], atol=2e-4)
    with pytest.raises(RecordingError, match="at most 500 units"):
        mel_of(pipeline, np.tile(repeated, (40, 1)))


class HParams:
    """Settings in a class that nobody has listed."""


def test_tacotron_with_speakers_dropout_and_a_gate_that_closes(published, tmp_path):
    content = torch.load(published / "tacotron2/checkpoint.pt", weights_only=False)
    changes = {"obs_dim": 3, "lat_dim": 2, "add_eos": True, "n_symbols": 102, "gate_threshold": 1e-9}
    settings = HParams()
    settings.__dict__.update(vars(content["hparams"]) | changes)
    weights = content["model_dict"] | {
        "obs_embedding.weight": torch.randn(4, 3),
        "embedding.weight": torch.randn(102, 32),
    }
    for name in ("decoder_rnn.weight_ih", "linear_projection.linear_layer.weight", "gate_layer.linear_layer.weight"):
        weights[f"decoder.{name}"] = torch.nn.functional.pad(weights[f"decoder.{name}"], (0, 5), value=0.1)
    path = tmp_path / "tacotron.pt"
    torch.save({"hparams": settings, "model_dict": weights}, path)
    encoder = published / "tds/model.pt"
    emg = published / "tds/emg.npy"
    export = [encoder, "-o", tmp_path / "out", "--framing", "general", "--unit-decoder", path]
    fails(main, *export, saying="needs its code_dict")
    shutil.copy(published / "tacotron2/code_dict", tmp_path / "tacotron_codes.pt")
    assert load_unit_decoder(path).model.reader.config.after == (101,)
    succeeds(main, *export)
    found = Synthesizer(tmp_path / "out").spectrogram(emg)
    assert len(found) == 1
    expected = emg2speech_export.load(encoder, unit_decoder=path, framing="general").spectrogram(emg)
    np.testing.assert_allclose(found, expected, atol=2e-4)
    torch.save({"hparams": argparse.Namespace(), "model_dict": {}, "more": print}, path)
    with pytest.raises(CheckpointError, match="could run code"):
        load_unit_decoder(path)


def test_textlesslibs_tacotron_needs_no_dictionary_under_its_own_name(published, tmp_path):
    path = shutil.copy(published / "tacotron2/checkpoint.pt", tmp_path / "hubert_base_ls960_kmeans_100_tacotron.pt")
    assert load_unit_decoder(path).symbols == {unit: unit + 1 for unit in range(100)}


def test_the_user_says_which_of_the_two_models_a_state_dict_is(published, files, tmp_path):
    export = [published / "tds/model.pt", "-o", tmp_path / "out"]
    fails(main, *export, saying="--framing als (50 ms every 30 ms)")
    fails(main, files / "tds.pt", *export[1:], "--framing", "als", saying="is not that")
    config = tmp_path / "rig.toml"
    config.write_text("[input]\nmains_hz = 50")
    fails(main, *export, "--config", config, saying="--framing als")
    config.write_text("[preprocessing]\nfeatures = [{ step = 'covariance', hop_seconds = 0.01 }]")
    fails(main, *export, "--config", config, "--framing", "als", saying="Drop one")
    assert "hop_seconds 0.01" in succeeds(main, *export, "--config", config).output
    emg = Recording(np.random.default_rng(0).standard_normal((31, 30_044)))
    for framing, count in (("general", 300), ("als", 199)):
        checkpoint = load_encoder(export[0], framing=framing)[0]
        assert len(Feed(emg, checkpoint.input, checkpoint.preprocessing, "m").preprocessed().frames) == count


def test_a_decoder_for_other_clusters_is_refused(published, files, tmp_path):
    replace(small_decoder(), centres=2 * torch.eye(12)).save(tmp_path / "other.pt")
    for encoder, decoder, message in (
        (files / "tds.pt", tmp_path / "other.pt", "other clusters"),
        (files / "tds.pt", published / "tacotron2/checkpoint.pt", "published clusters"),
        (published / "tds/model.pt", files / "decoder.pt", "other clusters"),
        (published / "gaddy/model.pt", files / "decoder.pt", "predicts no units"),
    ):
        framing = ["--framing", "general"] if encoder.parent.name == "tds" else []
        result = run(main, encoder, "-o", tmp_path / "out", "--unit-decoder", decoder, *framing)
        assert (result.exit_code, message in result.output, (tmp_path / "out").exists()) == (1, True, False)


@given(cuts=st.lists(st.integers(0, len(EMG)), max_size=12))
def test_a_stream_of_units_equals_the_whole(voice, cuts):
    stream = voice.stream()
    expected = voice.synthesize(EMG).samples
    pieces = [stream.push(chunk).samples for chunk in np.split(EMG, sorted(cuts))] + [stream.flush().samples]
    assert len(voice.speech_units(EMG)) > 10
    # Griffin-Lim amplifies rounding.
    assert snr_db(np.concatenate(pieces), expected) > 20


def test_the_bundle_equals_pytorch(voice, files):
    expected = emg2speech_export.load(files / "tds.pt", unit_decoder=files / "decoder.pt").spectrogram(EMG)
    np.testing.assert_allclose(voice.spectrogram(EMG), expected, atol=2e-3)
    with pytest.raises(BundleError, match="--unit-decoder"):
        emg2speech_export.load(files / "tds.pt").synthesize(EMG)


def test_rest_is_no_speech(files):
    checkpoint = small_tds()
    checkpoint.encoder.heads[0].bias.data[-1] = 100
    checkpoint.save(files / "quiet.pt")
    synth = emg2speech_export.load(files / "quiet.pt", unit_decoder=files / "decoder.pt")
    synth.warm_up()
    assert (synth.spectrogram(EMG).shape, len(synth.synthesize(EMG).samples)) == ((0, 80), 0)
    assert not len(synth.stream().push(EMG).samples)


def test_the_language_model_chooses_between_words_that_sound_alike(voice, files):
    bundle = Bundle.open(files / "voice")
    search = Search(bundle.manifest.lexicon, bundle.manifest.heads[1], bundle.folder)
    heard = [np.log(np.eye(4)[path] + 1e-4) for path in ([2, 1, 0, 3, 2], [2, 1, 0, 0, 1, 3, 1, 0, 2])]
    assert [search.transcript(scores, 50).text for scores in heard] == ["MA", "MUM MAH"]


def test_a_recogniser_searches_the_phone_head(voice, files, monkeypatch):
    scores = np.zeros((1, 9, 13 + 4), np.float32)
    scores[0, :, 13:] = np.log(np.eye(4)[[2, 1, 0, 0, 1, 3, 1, 0, 2]] + 1e-4)
    monkeypatch.setattr("emg2speech.runtime.pipeline.run_all", lambda runner, frames: scores)
    assert Recognizer(files / "voice").transcribe(EMG) == "MUM MAH"


def test_a_state_dicts_phones_must_be_named(published, files, tmp_path):
    arguments = [published / "tds/model.pt", "-o", tmp_path / "out", "--lexicon", files / "words.dict"]
    arguments += ["--framing", "general", "--language-model", files / "words.arpa"]
    assert "with --phones" in run(main, *arguments).output
    (tmp_path / "tokens.txt").write_text(
        "\n".join(["<eps> 0", "SIL 1", "M 2", *(f"P{i} 3" for i in range(38)), "#0 41"])
    )
    assert "needs phones from: sil M P0" in run(main, *arguments, "--phones", tmp_path / "tokens.txt").output


def test_gaddys_recogniser(published, tmp_path):
    state = torch.load(published / "gaddy/model.pt")
    checkpoint = load_encoder(published / "gaddy/model.pt")[0]
    frames = Feed(Recording.load(HELLO), checkpoint.input, checkpoint.preprocessing, "m").preprocessed().frames
    features = checkpoint.encoder.features(Frames.of(torch.from_numpy(frames)[None]), Carry()).values[0]
    expected = checkpoint.encoder.phone_head(features).detach().numpy()[:, :38]
    for kind in ("weight", "bias"):
        state[f"w_out.{kind}"] = state.pop(f"w_aux.{kind}")[:38]
    torch.save(state, tmp_path / "recogniser.pt")
    out = tmp_path / "speller"
    succeeds(main, tmp_path / "recogniser.pt", "-o", out)
    text = "".join("abcdefghijklmnopqrstuvwxyz0123456789 "[index] for index in greedy(expected))
    emg = HELLO
    missing = tmp_path / "missing.npy"
    assert succeeds(cli.main, "transcribe", emg, "--model", out).stdout.split() == text.split() != []
    result = run(cli.main, "transcribe", missing, emg, "--model", out, "--json")
    assert (result.exit_code, [bool(json.loads(line)["text"]) for line in result.stdout.splitlines()]) == (
        1,
        [False, True],
    )
    fails(cli.main, "synth", emg, "--model", out, "-o", tmp_path / "a.wav", saying="emg2speech transcribe")
    fails(cli.main, "transcribe", HELLO, "--model", "demo", saying="gives no text")
