"""Publish an OpenBCI board's channels as an LSL stream, for `emg2speech live lsl:openbci --model my-voice`.

    pip install brainflow
    python examples/openbci_to_lsl.py CYTON_BOARD --serial-port /dev/ttyUSB0

A Cyton sends 250 samples a second over its dongle, so the model must be trained on recordings at that rate.
SYNTHETIC_BOARD needs no hardware.
"""

import argparse
import math
import time

import pylsl
from brainflow.board_shim import BoardIds, BoardShim, BrainFlowInputParams

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("board", choices=["CYTON_BOARD", "CYTON_DAISY_BOARD", "GANGLION_BOARD", "SYNTHETIC_BOARD"])
parser.add_argument("--serial-port", default="")
parser.add_argument("--seconds", type=float, default=math.inf)
arguments = parser.parse_args()

connection, board_id = BrainFlowInputParams(), BoardIds[arguments.board]
connection.serial_port = arguments.serial_port
rows = BoardShim.get_emg_channels(board_id)
info = pylsl.StreamInfo("openbci", "EMG", len(rows), BoardShim.get_sampling_rate(board_id), "double64", arguments.board)
info.set_channel_units("microvolts")
outlet, board = pylsl.StreamOutlet(info), BoardShim(board_id, connection)

board.prepare_session()
try:
    board.start_stream()
    end, sent = time.monotonic() + arguments.seconds, 0
    while time.monotonic() < end:
        if len(samples := board.get_board_data()[rows].T.copy()):
            outlet.push_chunk(samples)
            sent += len(samples)
        time.sleep(0.002)
    print(f"Sent {sent} samples of {len(rows)} channels")
finally:
    board.release_session()
