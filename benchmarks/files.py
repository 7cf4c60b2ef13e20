"""Write a recording in formats that take more than one call."""

import struct

import h5py


def write_xdf(path, emg):
    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    def stream(number, name, values):
        channels = "".join(
            f"<channel><label>{name}{i}</label><unit>microvolts</unit></channel>" for i in range(values.shape[1])
        )
        about = (
            f"<info><name>{name}</name><type>{name}</type><channel_count>{values.shape[1]}</channel_count>"
            f"<nominal_srate>1000</nominal_srate><channel_format>double64</channel_format>"
            f"<desc><channels>{channels}</channels></desc></info>"
        )
        samples = b"".join(struct.pack("<Bd", 8, 50 + i / 1000) + row.tobytes() for i, row in enumerate(values))
        key = struct.pack("<I", number)
        return chunk(2, key + about.encode()) + chunk(3, key + struct.pack("<BI", 4, len(values)) + samples)

    path.write_bytes(
        b"XDF:"
        + chunk(1, b"<info><version>1.0</version></info>")
        + stream(1, "EEG", emg[:, :2] + 1)
        + stream(2, "EMG", emg)
    )


def write_hdf5(path, emg, **options):
    with h5py.File(path, "w", **options) as file:
        file.create_dataset("trial/emg", data=emg.T / 1000).attrs["units"] = "mV"
        file["trial/accel"] = emg[:, :3]
        file["trial/Fs"] = [[1000.0]]
