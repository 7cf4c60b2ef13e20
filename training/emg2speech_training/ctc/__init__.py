"""Training with no recorded audio: CTC encoders for units, phones and text, and a decoder for the units."""
