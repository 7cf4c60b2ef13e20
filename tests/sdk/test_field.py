"""Vendors' layouts, and the many ways in which a file states its rate, its unit and its names."""

import io
import json
import struct
import sys
import zlib
from pathlib import Path

import edfio
import h5py
import numpy as np
import openpyxl
import pyarrow
import pytest
import scipy.io
import soundfile
from pyarrow import parquet

from emg2speech import Recording, RecordingError, cli
from emg2speech.recordings.formats.reading import READERS
from tests.sdk.test_formats import EMG, NAMES, table
from tests.support import HELLO, succeeds


def loaded(tmp_path, content, name="emg.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Recording.load(tmp_path / name, **options)


def test_every_field_file_reads_as_expected(data, demo):
    cases = json.loads((data / "field/expected.json").read_text())
    assert len(cases) > 20
    for case in cases:
        path = data / "field" / case["file"]
        recording = Recording.load(path, **case.get("options", {}))
        if "synth_refusal_must_name" in case:
            with pytest.raises(RecordingError, match=".*".join(case["synth_refusal_must_name"])):
                demo.synthesize(recording)
            continue
        found = (recording.samples.shape, recording.sample_rate, recording.units)
        assert found == ((case["samples"], case["channels"]), case["rate_hz"], case["unit"]), path.name
        np.testing.assert_allclose(recording.samples[0], case["first_row"], atol=case.get("tolerance", 1e-9))
        assert all(name.startswith(case.get("channel_names_start", "")) for name in recording.channel_names or ())
        warnings = json.loads(succeeds(cli.main, "inspect", path, "--json").stdout)["warnings"]
        assert [case["warning_must_name"] in each for each in warnings] == [True] * ("warning_must_name" in case)


@pytest.mark.parametrize("name", ["a_table.parquet", "a_table.xlsx", "a_motion.c3d", "a_mne_raw.fif", "a_wfdb.dat"])
def test_a_field_file_cut_short_is_refused(data, tmp_path, name):
    (tmp_path / "a_wfdb.hea").write_bytes((data / "field/a_wfdb.hea").read_bytes())
    content = (data / "field" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: 2 * len(content) // 3])
    with pytest.raises(RecordingError, match=r"cut short|not a whole"):
        Recording.load(tmp_path / name.replace(".dat", ".hea"))


def test_a_header_may_not_name_a_file_elsewhere(data, tmp_path):
    header = (data / "field/a_brainvision.vhdr").read_text("utf-8")
    with pytest.raises(RecordingError, match="another folder"):
        loaded(tmp_path, header.replace("File=a_", f"File={data}/field/a_"), "emg.vhdr")


@pytest.mark.parametrize(
    "title",
    [
        "Rate: 2000 Hz",
        "Frequency\t2 kHz",
        "Subject 4, fs=2000, notch 50 Hz",
        "SampleRate,2000",
        "Sampling interval: 0.5 ms",
        "dt = 0.0005",
        "Band-pass 20-450 Hz\nAccelerometer rate: 148 Hz\nSamples per second: 2,000",
        "name,frequency,trial\nBob,2000,3",
    ],
)
def test_a_rate_in_a_title(tmp_path, title):
    recording = loaded(tmp_path, f"{title}\n\n{table()}")
    assert (recording.sample_rate, recording.channel_names) == (2000, tuple(NAMES))


@pytest.mark.parametrize(
    "title", ["Recorded at 2000Hz", "Sample rate: fast", "Rate: 1000 Hz\nRate: 2000 Hz", "dt = 0.5"]
)
def test_a_rate_that_cannot_be_read_is_refused(tmp_path, title):
    with pytest.raises(RecordingError, match=r"seems to state its rate.*--rate"):
        loaded(tmp_path, f"{title}\n{table()}")
    assert Recording.load(tmp_path / "emg.csv", sample_rate=2000).sample_rate == 2000


@pytest.mark.parametrize(
    "title", ["High-pass filter: 20 Hz", "Mains 50 Hz", "Session 12, a moderate effort", "Gain: 24"]
)
def test_other_titles_state_no_rate(tmp_path, title):
    assert loaded(tmp_path, f"{title}\n{table()}").sample_rate is None


@pytest.mark.parametrize(
    "settings",
    [
        {"fs": 2000},
        {"sample_rate": "2 kHz"},
        {"frequency": 2000},
        {"dt": 0.0005},
        {"dt_ms": 0.5},
        {"Fs": 2e3, "audio_rate": 16e3},
    ],
)
def test_a_rate_under_any_key(tmp_path, settings):
    np.save(tmp_path / "a.npy", EMG)
    (tmp_path / "a.json").write_text(json.dumps(settings))
    np.savez(tmp_path / "b.npz", emg=EMG, **settings)
    scipy.io.savemat(tmp_path / "c.mat", {"emg": EMG, **settings})
    assert [Recording.load(tmp_path / name).sample_rate for name in ("a.npy", "b.npz", "c.mat")] == [2000] * 3


def test_a_key_that_seems_to_be_a_rate_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", EMG)
    (tmp_path / "a.json").write_text('{"amplifier_hz": 2000}')
    np.savez(tmp_path / "b.npz", emg=EMG, dt=0.5)
    for name in ("a.npy", "b.npz"):
        with pytest.raises(RecordingError, match="seems to state its rate"):
            Recording.load(tmp_path / name)


@pytest.mark.parametrize("form", ["2024-05-01T10:00:{:07.4f}Z", "01/05/2024 10:00:{:07.4f}", "00:{:07.4f}"])
def test_a_rate_in_clock_text(tmp_path, form):
    recording = loaded(tmp_path, table(header=["when", *NAMES], before=lambda i: [form.format(i / 2000)]))
    assert recording.sample_rate == 2000
    np.testing.assert_array_equal(recording.samples, EMG)


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "shift-jis", "utf-8"])
def test_microvolts_in_any_encoding(tmp_path, encoding):
    micro = "\N{GREEK SMALL LETTER MU}" if encoding == "shift-jis" else "\N{MICRO SIGN}"
    in_names = table(header=[f"{name} ({micro}V)" for name in NAMES])
    in_a_row = table().replace("\n", "\n" + ",".join([f"{micro}V"] * 8) + "\n", 1)
    assert [loaded(tmp_path, text.encode(encoding)).units for text in (in_names, in_a_row)] == ["uV", "uV"]


def test_muscles_are_not_taken_for_clocks_and_any_column_can_be_chosen(tmp_path):
    names = ["T_L", "T_R", "MS_L", "MS_R", "T", "MS", "Sec 1", "aux"]
    recording = loaded(tmp_path, table(header=["t (s)", *names], before=lambda i: [str(i / 2000)]))
    assert (recording.channel_names, recording.sample_rate) == (tuple(names[:7]), 2000)
    np.testing.assert_array_equal(Recording.load(tmp_path / "emg.csv", channels=names).samples, EMG)
    np.savez(tmp_path / "emg.npz", T_L=EMG[:, 0], MS=EMG[:, 1])
    np.testing.assert_array_equal(Recording.load(tmp_path / "emg.npz", channels="T_L,MS").samples, EMG[:, :2])


def test_trigno_discover_with_times_and_an_accelerometer(tmp_path):
    head = (
        "Application:, Trigno Discover (1.7.0)\nLeft (1),,,, Right (2),\nsensor mode: 65,,,, sensor mode: 40,\n"
        "EMG 1 Time Series (s), EMG 1 (mV), ACC X Time Series (s), ACC X (G), EMG 1 Time Series (s), EMG 1 (mV)\n"
        ", 1259.2593 Hz,, 148.1481 Hz,, 1259.2593 Hz\n, 0.0007941 s,, 0.00675 s,, 0.0007941 s\n"
    )
    slow = [f"{i / 148.1481},{a}" if i < 118 else "," for i, a in enumerate(EMG[:, 2])]
    rows = (f"{i / 1259.2593},{a},{slow[i]},{i / 1259.2593},{b}\n" for i, (a, b) in enumerate(EMG[:, :2]))
    recording = loaded(tmp_path, head + "".join(rows))
    assert recording.channel_names == ("Left (1) EMG 1 (mV)", "Right (2) EMG 1 (mV)")
    assert (recording.sample_rate, recording.units) == (1259.2593, "mV")
    np.testing.assert_array_equal(recording.samples, EMG[:, :2])


def test_vicon_with_another_section_after_it(tmp_path):
    head = "Devices\n2000\n,,Face - Voltage\nFrame,Sub Frame," + ",".join(NAMES) + "\n,," + ",".join("V" * 8) + "\n"
    rows = table(header=None, before=lambda i: [str(i // 20 + 1), str(i % 20)])
    recording = loaded(tmp_path, head + rows + "\nTrajectories\n100\nFrame,Sub Frame,X\n1,0,5.5\n")
    assert (recording.sample_rate, recording.units) == (2000, "V")
    np.testing.assert_array_equal(recording.samples, EMG)


def test_labchart_with_units_no_times_and_several_blocks(tmp_path):
    head = (
        "Interval=\t0.5 ms\nChannelTitle=\tForce\tchin\nRange=\t10.000 V\t2.000 mV\nUnitName=\tN\t*\nTopValue=\t50\t*\n"
    )
    recording = loaded(tmp_path, head + table(EMG[:, :2], None, "\t"), "emg.txt")
    assert (recording.channel_names, recording.sample_rate, recording.units) == (("chin",), 2000, "mV")
    starts = np.array([[1, 2001], [1001, 2501]])
    blocks = {"datastart": starts, "dataend": starts + np.array([999, 499]), "samplerate": np.full((2, 2), 2000.0)}
    about = {"titles": ["chin", "lip "], "unittext": ["V ", "mV"], "unittextmap": np.full((2, 2), 2.0)}
    scipy.io.savemat(tmp_path / "emg.mat", {"data": np.arange(3000.0), **blocks, **about}, format="4")
    with pytest.raises(RecordingError, match="'block 1', 'block 2'"):
        Recording.load(tmp_path / "emg.mat")
    recording = Recording.load(tmp_path / "emg.mat", channels="block 2")
    assert (recording.samples[0].tolist(), len(recording.samples), recording.units) == ([2000, 2500], 500, "mV")


def write_cells_in_version_7_3(path, emg, units):
    def text(name, value):
        stored = file.create_dataset(f"#refs#/{name}", data=np.array([[ord(c)] for c in value], "u2"))
        stored.attrs["MATLAB_class"] = np.bytes_("char")
        return stored.ref

    with h5py.File(path, "w", userblock_size=512) as file:
        file["emg"] = emg.T
        for name, values in (("labels", NAMES), ("units", units)):
            references = [[text(f"{name}{index}", value)] for index, value in enumerate(values)]
            file.create_dataset(name, data=references, dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_("cell")
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def test_each_channels_unit_and_name_in_a_container(tmp_path):
    units = ["uV", "mV"] * 4
    emg = EMG / np.array([1, 1000] * 4)
    np.savez(tmp_path / "a.npz", emg=emg, units=units, labels=NAMES)
    scipy.io.savemat(tmp_path / "b.mat", {"emg": emg, "units": np.array(units, object), "labels": NAMES})
    write_cells_in_version_7_3(tmp_path / "c.mat", emg, units)
    for name in ("a.npz", "b.mat", "c.mat"):
        recording = Recording.load(tmp_path / name)
        assert (recording.units, recording.channel_names) == ("uV", tuple(NAMES))
        np.testing.assert_allclose(recording.samples, EMG)


def test_a_compound_table_of_plain_columns(tmp_path):
    rows = np.rec.fromarrays([np.arange(1000) / 2000, *EMG.T[:3]], names=["time", "chin", "lip", "jaw"])
    with h5py.File(tmp_path / "emg.h5", "w") as file:
        file["trial"] = rows
    recording = Recording.load(tmp_path / "emg.h5")
    assert recording.sample_rate == 2000
    np.testing.assert_array_equal(recording.samples, EMG[:, :3])


def test_a_workbook_with_notes_a_title_and_two_takes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the day"])
    for title, emg in (("first", EMG[:100]), ("second", EMG[100:200])):
        sheet = book.create_sheet(title)
        for row in (["Rate: 2000 Hz"], [], ["word", *NAMES], *(["yes", *values] for values in emg.tolist())):
            sheet.append(row)
    book.save(tmp_path / "emg.XLSX")
    with pytest.raises(RecordingError, match="'first', 'second'"):
        Recording.load(tmp_path / "emg.XLSX")
    recording = Recording.load(tmp_path / "emg.XLSX", channels="second")
    assert recording.sample_rate == 2000
    np.testing.assert_array_equal(recording.samples, EMG[100:200])


def test_parquet_with_dates_and_labels(tmp_path):
    times = np.datetime64("2024-05-01T10:00") + np.arange(1000) * np.timedelta64(500, "us")
    columns = {"recorded": times, "word": ["yes"] * 1000, **dict(zip(NAMES, EMG.T, strict=True))}
    parquet.write_table(pyarrow.table(columns), tmp_path / "emg.parquet")
    recording = Recording.load(tmp_path / "emg.parquet")
    assert recording.sample_rate == 2000
    np.testing.assert_array_equal(recording.samples, EMG)


def test_biopac(tmp_path):
    """AcqKnowledge 3.7's layout: a header, one for each channel, a foreign block, the types, and the samples."""
    emg = np.rint(EMG[:, :2]).astype("<i2")
    parts = [struct.pack("<hiihhhd", 0, 38, 2976, 2, 0, 0, 0.5).ljust(2976, b"\0")]
    for number, name in enumerate((b"EMG chin", b"EMG lip")):
        about = struct.pack("<ih40s4shdd20sidd", 252, number, name, b"", 0, 0, 1, b"mV", len(emg), 0.001, 0)
        parts.append(about.ljust(250, b"\0") + struct.pack("<h", 1))
    parts += [struct.pack("<hh", 4, 0), struct.pack("<hh", 2, 2) * 2, emg.tobytes(), struct.pack("<ii", 0, 0)]
    recording = loaded(tmp_path, b"".join(parts), "emg.acq")
    assert (recording.channel_names, recording.sample_rate, recording.units) == (("EMG chin", "EMG lip"), 2000, "mV")
    np.testing.assert_allclose(recording.samples, emg / 1000)
    with pytest.raises(RecordingError, match=r"cut short|not a whole"):
        loaded(tmp_path, b"".join(parts)[:-2000], "emg.acq")


def test_a_continuous_edf_with_short_records_and_a_unit_in_utf_8(tmp_path):
    signals = [
        edfio.EdfSignal(x, 1000, label=name, physical_dimension="xxV") for x, name in zip(EMG.T, NAMES, strict=True)
    ]
    content = edfio.Edf(
        signals, data_record_duration=0.1, annotations=[edfio.EdfAnnotation(0, None, "x" * 30)]
    ).to_bytes()
    content = content.replace(b"xxV", "\N{MICRO SIGN}V".encode()).replace(b"+0.7", b"+0.8", 1)
    recording = loaded(tmp_path, content, "emg.edf")
    assert (recording.samples.shape, recording.units) == (EMG.shape, "uV")
    with pytest.raises(RecordingError, match="discontinuous"):
        loaded(tmp_path, content.replace(b"EDF+C", b"EDF+D"), "emg.edf")


@pytest.mark.parametrize("size", [0xFFFFFFFF, 0x7FFFF000], ids=["ffmpeg", "sox"])
def test_a_wav_that_was_written_to_a_pipe(tmp_path, size):
    soundfile.write(tmp_path / "emg.wav", EMG.astype("i2"), 1000, "PCM_16")
    content = bytearray((tmp_path / "emg.wav").read_bytes())
    for start in (4, content.index(b"data") + 4):
        content[start : start + 4] = struct.pack("<I", size)
    np.testing.assert_array_equal(loaded(tmp_path, bytes(content), "emg.wav").samples, EMG.astype("i2"))


def test_no_file_stays_mapped_since_windows_could_not_remove_it():
    with READERS[".npy"](HELLO) as contents:
        samples = contents.read(contents.channels).values
        assert samples.base is None
        assert sys.platform != "linux" or str(HELLO) not in Path("/proc/self/maps").read_text()


def test_odd_spellings_of_units_and_times(tmp_path):
    spaced = table(header=[f"{name} (u V)" for name in NAMES]).replace("\n", "\n" + ",".join("-" * 8) + "\n", 1)
    recording = loaded(tmp_path, spaced)
    assert (recording.units, recording.channel_names[0]) == ("uV", "face a (u V)")
    with pytest.raises(RecordingError, match="seems to state its rate"):
        loaded(tmp_path, table(header=["time", *NAMES], before=lambda i: [f"{i / 2000} s"]))


# The message, and a tag or an array's flags before and after the damage.
MAT_DAMAGE = {
    "element of type 0": ((9, EMG.nbytes), (0, EMG.nbytes)),
    "element of type 14": ((9, EMG.nbytes), (14, EMG.nbytes)),
    "other parts than its flags": ((6, 8, 6, 0), (6, 8, 0x806, 0)),
    "lacks its shape": ((5, 8, 1, 2), (5, 1, 1, 2)),
}


def mat_that_crashes_scipy(damage, *, compressed):
    file = io.BytesIO()
    scipy.io.savemat(file, {"trial": {"emg": EMG, "units": "uV"}})
    whole, broken = (struct.pack(f"<{len(words)}I", *words) for words in MAT_DAMAGE[damage])
    content = file.getvalue().replace(whole, broken)
    if not compressed:
        return content
    packed = zlib.compress(content[128:])
    return content[:128] + struct.pack("<II", 15, len(packed)) + packed


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("damage", MAT_DAMAGE)
def test_a_damaged_mat_file_is_refused_before_scipy_crashes_on_it(tmp_path, damage, compressed):
    with pytest.raises(RecordingError, match=damage):
        loaded(tmp_path, mat_that_crashes_scipy(damage, compressed=compressed), "emg.mat")


def test_a_compressed_mat_file_reads_as_a_plain_one(tmp_path):
    scipy.io.savemat(tmp_path / "emg.mat", {"trial": {"emg": EMG, "fs": 2000}, "notes": "none"}, do_compression=True)
    recording = Recording.load(tmp_path / "emg.mat")
    assert recording.sample_rate == 2000
    np.testing.assert_array_equal(recording.samples, EMG)
