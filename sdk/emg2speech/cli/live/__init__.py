"""`emg2speech live`: a source of EMG, a voice, and somewhere to send the sound."""
