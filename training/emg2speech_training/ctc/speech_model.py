"""A self-supervised speech model, such as HuBERT, and what each of its layers makes of some speech."""

from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from emg2speech import Audio
from emg2speech_training.errors import TrainingError

FRAME_RATE_HZ = 50
_SPEECH_RATE_HZ = 16000


class SpeechModel:
    def __init__(self, name: str, last_layer: int | None = None) -> None:
        transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        try:
            model = transformers.AutoModel.from_pretrained(name)
            self._normalise = transformers.AutoFeatureExtractor.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise TrainingError(f"Cannot load the speech model {name}: {error}") from error
        if getattr(model.config, "inputs_to_logits_ratio", None) != _SPEECH_RATE_HZ // FRAME_RATE_HZ:
            raise TrainingError(f"{name} must be like HuBERT or wav2vec 2.0, with {FRAME_RATE_HZ} frames a second.")
        if last_layer is not None:
            if last_layer > len(model.encoder.layers):
                raise TrainingError(f"{name} must have at least {last_layer} layers.")
            del model.encoder.layers[last_layer:]
        self._model = model.eval().to("cuda" if torch.cuda.is_available() else "cpu")

    @torch.inference_mode()
    def layers(self, speech: Audio) -> NDArray[np.float16]:
        """(layers + 1, frames, width). Layer 0 is the first one's input."""
        samples = speech.resampled(_SPEECH_RATE_HZ).samples
        heard = self._normalise(samples, sampling_rate=_SPEECH_RATE_HZ, return_tensors="pt")
        # The last of the model's own hidden states may have passed a final norm, so the layers are listened to.
        found: list[Any] = []
        layers = self._model.encoder.layers
        with ExitStack() as hooks:
            hooks.enter_context(layers[0].register_forward_pre_hook(lambda _, inputs: found.append(inputs)))
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(lambda _, __, output: found.append(output)))
            self._model(heard.input_values.to(self._model.device))
        width = self._model.config.hidden_size
        states: NDArray[np.float16] = torch.stack([each[0].reshape(-1, width) for each in found]).half().cpu().numpy()
        return states
