"""Training an encoder on the mels of recorded speech."""
