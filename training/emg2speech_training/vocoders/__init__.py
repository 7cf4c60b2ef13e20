"""Training the light vocoder, and fine-tuning HiFi-GAN."""
