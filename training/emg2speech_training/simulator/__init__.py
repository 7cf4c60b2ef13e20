"""Simulated EMG: text, then speech and phones, then articulators, then muscles, then electrodes."""
