"""Whether a corpus's EMG carries speech, by the two probes of Gowda, Comstock and Miller."""
