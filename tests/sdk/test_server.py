"""`emg2speech serve`, through real sockets on loopback."""

import io
import json
import os
import re
import socket as sockets
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import HTTPConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from emg2speech import Recognizer, Synthesizer, cli
from emg2speech.server import Access, Limits, create_app
from tests.sdk.test_field import mat_that_crashes_scipy
from tests.sdk.test_formats import hdf5_bomb, table
from tests.serving import read_until, served, speak, started, stream_to
from tests.support import HELLO, fails, snr_db
from tests.word_models import write_word_bundle

TOKEN = "correct-horse-battery"
FAST = Limits(speed=1000)


@pytest.fixture(scope="module")
def address():
    with served(create_app("demo", access=Access(token=None), limits=FAST)) as found:
        yield found


def call(address, path, content=None, **options):
    method = "GET" if content is None else "POST"
    return httpx.request(method, f"http://{address}{path}", content=content, trust_env=False, timeout=30, **options)


def metric(address, name):
    families = text_string_to_metric_families(call(address, "/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == f"emg2speech_{name}")


def wait_for_streams(address, count):
    deadline = time.monotonic() + 30
    while metric(address, "streams") != count:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_recording_in_any_format_becomes_the_apis_wav(address, demo, hello, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    expected = io.BytesIO()
    demo.synthesize(HELLO).save(expected)
    before = metric(address, "requests_total")
    response = call(address, "/synthesize", HELLO.read_bytes())
    assert (response.headers["content-type"], response.headers["cache-control"]) == ("audio/wav", "no-store")
    assert response.content == expected.getvalue()

    emg = hello / 1000
    emg[:, 3] = 0
    response = call(address, "/synthesize?units=mV&output_rate=16000&name=a.csv", table(emg).encode())
    assert soundfile.info(io.BytesIO(response.content)).samplerate == 16000
    assert "face d is flat" in json.loads(response.headers["emg2speech-warnings"])[0]
    sound = io.BytesIO()
    soundfile.write(sound, hello, 1000, "PCM_16", format="WAV")
    assert call(address, "/synthesize", sound.getvalue()).content == expected.getvalue()
    assert metric(address, "requests_total") == before + 3
    assert not list(tmp_path.iterdir())


def test_bad_uploads_get_their_causes(address, tmp_path):
    hdf5_bomb(tmp_path / "bomb.h5")
    for path, content, status, message in (
        ("/synthesize", b"", 422, "is empty"),
        ("/synthesize", b"\x93NUMPY rubbish", 422, "not a whole .npy file"),
        ("/synthesize?name=../../a.edf", HELLO.read_bytes(), 422, "not a whole .edf file"),
        ("/synthesize?sample_rate=250", HELLO.read_bytes(), 422, "sampled at 250 Hz"),
        ("/synthesize?output_rate=1", HELLO.read_bytes(), 422, "output rate"),
        ("/synthesize", (tmp_path / "bomb.h5").read_bytes(), 422, "past the limit of 0.4 GB"),
        (
            "/synthesize",
            table(np.ones((2, 8)), ["time", *"abcdefgh"], before=lambda i: [str(i)]).encode(),
            422,
            "--rate",
        ),
        ("/synthesize", mat_that_crashes_scipy("lacks its shape", compressed=True), 422, "lacks its shape"),
        ("/transcribe", HELLO.read_bytes(), 404, "text"),
    ):
        response = call(address, path, content)
        assert (response.status_code, message in response.json()["detail"]) == (status, True), response.text
        assert tempfile.gettempdir() not in response.text
    form = httpx.post(f"http://{address}/synthesize", files={"file": b"1"}, trust_env=False)
    assert form.status_code == 415


def test_a_reader_that_crashes_does_not_take_the_server_with_it(address, tmp_path, monkeypatch):
    (tmp_path / "edfio.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    response = call(address, "/synthesize?name=take.edf", b"0")
    assert (response.status_code, "its reader crashed" in response.text) == (422, True)
    assert call(address, "/synthesize", HELLO.read_bytes()).status_code == 200


def test_uploads_past_the_limits_are_refused(hello):
    limits = Limits(upload_bytes=60_000, recording_seconds=2, requests=1, upload_seconds=1)
    with served(create_app("demo", limits=limits)) as address:
        assert call(address, "/synthesize", bytes(60_001)).status_code == 413
        assert call(address, "/synthesize", iter([bytes(40_000)] * 2)).status_code == 413
        assert "past the limit of 2 s" in call(address, "/synthesize", HELLO.read_bytes()).text
        with_gap = io.BytesIO()
        np.savez(with_gap, emg=np.load(HELLO)[:1000], time=np.r_[:500, 3000:3500] / 1000)
        assert "lasts 3.5 s, past the limit" in call(address, "/synthesize", with_gap.getvalue()).text
        with sockets.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as slow:
            slow.sendall(f"POST /synthesize HTTP/1.1\r\nHost: {address}\r\nContent-Length: 9\r\n\r\n".encode())
            assert call(address, "/health").json() == {"status": "ok"}
            assert call(address, "/synthesize", b"1").status_code == 429
            assert b" 408 " in slow.recv(1000)


def test_the_api_page_needs_no_other_host(address):
    page = call(address, "/docs")
    assert "default-src 'self'" in page.headers["content-security-policy"]
    parts = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert len(parts) >= 2
    assert all(part.startswith("/") and call(address, part).status_code == 200 for part in parts)
    assert {"/synthesize", "/transcribe", "/health", "/metrics"} <= call(address, "/openapi.json").json()[
        "paths"
    ].keys()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Host": "192.0.2.1"},
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(address, headers):
    assert {call(address, path, headers=headers).status_code for path in ("/", "/health", "/metrics")} == {403}
    assert call(address, "/synthesize", HELLO.read_bytes(), headers=headers).status_code == 403
    raw = sockets.create_connection(("127.0.0.1", int(address.rpartition(":")[2])))
    with raw, pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://{headers.get('Host', address)}/stream", sock=raw, origin=headers.get("Origin"))


def test_a_token_guards_everything_about_the_speaker():
    access = Access(token=TOKEN, hosts=("voice.example",), origins=("https://app.example",))
    with served(create_app("demo", access=access)) as address:
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}):
            assert {call(address, path, headers=headers).status_code for path in ("/about", "/metrics")} == {401}
            assert call(address, "/synthesize", b"1", headers=headers).status_code == 401
            with pytest.raises(InvalidStatus, match="401"):
                connect(f"ws://{address}/stream", additional_headers=headers, proxy=None)
        assert {call(address, path).status_code for path in ("/", "/page/main.js", "/health")} == {200}
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        response = call(address, "/about", headers=bearer | {"Host": "voice.example", "Origin": "https://app.example"})
        assert (response.json()["channels"], response.headers["access-control-allow-origin"]) == (
            8,
            "https://app.example",
        )
        for connection in ({"additional_headers": bearer}, {"subprotocols": ["emg2speech", f"bearer.{TOKEN}"]}):
            with stream_to(address, connection=connection) as socket:
                assert read_until(socket, "ready")[1][0]["latency_seconds"] < 0.012


def test_other_machines_need_a_token(monkeypatch):
    fails(cli.main, "serve", "--model", "demo", "--host", "0.0.0.0", saying="set EMG2SPEECH_TOKEN")
    # Under another ASGI server, the app itself sees to that.
    scope = {"type": "http", "path": "/health", "headers": [(b"host", b"localhost")], "client": ("192.0.2.1", 5)}
    assert Access().refusal(HTTPConnection(scope))[0] == 401
    monkeypatch.setenv("EMG2SPEECH_TOKEN", "short")
    fails(cli.main, "serve", "--model", "demo", saying="at least 16")


def test_the_command_serves_until_ctrl_c(demo, hello):
    with started("serve", "--model", "demo") as (process, address), stream_to(address, gate=False) as socket:
        assert snr_db(speak(socket, hello)[0], demo.synthesize(hello).samples) > 60
        fails(cli.main, "serve", "--model", "demo", "--port", address.rpartition(":")[2], saying="another --port")
    assert process.returncode == 0


def test_streams_advance_as_a_batch_while_others_stall_vanish_and_send_rubbish(address, demo, hello):
    def good(start):
        with stream_to(address, gate=False) as socket:
            return snr_db(speak(socket, hello[start:], rows=7 + start // 10)[0], demo.synthesize(hello[start:]).samples)

    def bad(message):
        with stream_to(address) as socket:
            socket.send(hello[:300].astype("<f4").tobytes())
            socket.send(message)
            error = read_until(socket, "error")[1][-1]["message"]
            with pytest.raises(ConnectionClosed, match="1008"):
                socket.recv(30)
            return error

    rubbish = {
        b"12345": "whole rows",
        "{": "truncated",
        '{"type": "start"}': "Invalid value",
        '{"type": "flush", "now": 1}': "unknown field",
        (1e6 * hello).astype("<f4").tobytes(): "another unit",
    }
    batches, streams = (metric(address, f"batch_size_{part}") for part in ("count", "sum"))
    with stream_to(address) as stalled, ThreadPoolExecutor(10) as pool:
        stalled.send(hello.astype("<f4").tobytes())
        with stream_to(address) as vanishing:
            vanishing.send(hello.astype("<f4").tobytes())
            vanishing.socket.shutdown(sockets.SHUT_RDWR)
        errors = pool.map(bad, rubbish)
        assert min(pool.map(good, range(0, 500, 100))) > 60
        assert all(cause in error for cause, error in zip(rubbish.values(), errors, strict=True))
    assert metric(address, "batch_size_sum") - streams > 1.5 * (metric(address, "batch_size_count") - batches)
    wait_for_streams(address, 0)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"sample_rate": 1e9}, "past the limit"),
        ({"sample_rate": -5}, "sampled at -5 Hz"),
        ({"channel_names": ["a"]}, "1 channel"),
        ({"output_rate": 0}, "output rate"),
        ({"source": "amplifier"}, "no amplifier"),
        ({"rate": 2000}, "unknown field `rate`"),
    ],
)
def test_a_bad_start_gets_its_cause(address, start, message):
    with stream_to(address, **start) as socket:
        assert message in read_until(socket, "error")[1][-1]["message"]


def test_a_stream_reports_its_electrodes(address, hello):
    emg = hello.astype(float)
    emg[:, 2] = 5
    emg[:, 7] += 900 * np.sin(2 * np.pi * 60 * np.arange(len(emg)) / 1000)
    with stream_to(address, status=True, sample_format="float32", output_rate=8000) as socket:
        audio, messages = speak(socket, emg)
    assert len(audio) / 8000 == pytest.approx(len(emg) / 1000, abs=0.02)
    statuses = [message for message in messages if message["type"] == "status"]
    assert {status["state"] for status in statuses} == {"at rest", "speaking"}
    assert [electrode["fault"] for electrode in statuses[7]["electrodes"]] == [
        None,
        None,
        "flat",
        *[None] * 4,
        "strong hum",
    ]
    assert any("channel 2 is flat" in message.get("message", "") for message in messages)


def test_a_model_that_cannot_stream_speaks_phrases(small_bundle, hello):
    with served(create_app(small_bundle)) as address, stream_to(address, gate=False) as socket:
        audio, _ = speak(socket, hello[:2000])
    assert snr_db(audio, Synthesizer(small_bundle).synthesize(hello[:2000]).samples) > 60


def test_the_limits_on_streams(hello):
    limits = Limits(streams=2, idle_seconds=1, speed=2, burst_seconds=1)
    with served(create_app("demo", limits=limits)) as address, ExitStack() as stack:
        idle, fast, extra = (stack.enter_context(connect(f"ws://{address}/stream", proxy=None)) for _ in range(3))
        assert "its 2 streams" in read_until(extra, "error")[1][-1]["message"]
        for socket in (idle, fast):
            socket.send('{"type": "start"}')
        began = time.monotonic()
        speak(fast, hello)
        assert time.monotonic() - began > (len(hello) / 1000 - limits.burst_seconds) / limits.speed
        assert "for too long" in read_until(idle, "error")[1][-1]["message"]
        with suppress(ConnectionClosed):  # The server may close before it has all been sent.
            fast.send(bytes(2 << 20))
        with pytest.raises(ConnectionClosed):
            fast.recv(30)


def test_a_client_that_never_reads_is_dropped(hello):
    emg = np.vstack([hello, hello[::-1]]).astype("<f4").tobytes()
    with served(create_app("demo", limits=Limits(speed=1000, unread_seconds=0.5))) as address:
        raw = sockets.socket()
        raw.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", int(address.rpartition(":")[2])))
        with stream_to(address, connection={"sock": raw, "max_queue": 1}, output_rate=192000) as deaf:
            for _ in range(3):
                deaf.send(emg)
            wait_for_streams(address, 0)
        assert 'code="1008"' in call(address, "/metrics").text


def test_a_word_model_transcribes_and_says_what_it_is_told(tmp_path):
    voice = write_word_bundle(tmp_path / "voice")
    expected = Recognizer(voice).recognize(HELLO)
    with served(create_app(voice)) as address, stream_to(address) as socket:
        found = call(address, "/transcribe", HELLO.read_bytes()).json()
        assert (found["text"], found["alternatives"]) == (expected.text, list(expected.alternatives))
        assert found["words"][0]["end_seconds"] == expected.words[0].end_seconds
        for text in ("qzxv", expected.alternatives[0]):
            socket.send(json.dumps({"type": "say", "text": text}))
        socket.send('{"type": "flush"}')
        audio, (_, warning, _) = read_until(socket, "flushed")
    assert "qzxv" in warning["message"]
    np.testing.assert_array_equal(audio, Synthesizer(voice).say(expected.alternatives[0]).samples)
