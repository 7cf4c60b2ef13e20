"""Put a causal language model into a bundle, in 8 bits, with the tokens of each word of the lexicon."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from torch import Tensor, nn

from emg2speech.bundles import Lexicon, Rescoring
from emg2speech.runtime import Progress, Tokens, TokenTree
from emg2speech_engines.extras import missing_extra
from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.graph import OUTPUT, usable_cores
from emg2speech_engines.onnx_runtime import CpuGraph
from emg2speech_export.bundling.tracing import export_graph
from emg2speech_export.errors import ExportError
from emg2speech_export.language import tuning

_HIDDEN = -1e9
_CHECKED_SHAPE = (8, 6)  # Sentences, and words in each.
_TOLERANCE = 0.15  # Of a sentence's cost for each token, on average. A graph that misreads the tree is far past it.


class _TreeReader(nn.Module):
    """Takes a `TokenTree`'s inputs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        # Quantising leaves this table alone, and it is a fifth of a small model.
        self.embeddings = nn.Buffer(model.get_input_embeddings().weight.detach().half())

    def forward(self, tokens: Tensor, parents: Tensor, sees: Tensor) -> Tensor:
        logits: Tensor = self.model(
            inputs_embeds=self.embeddings[tokens].float()[None],
            attention_mask=torch.where(sees, 0.0, _HIDDEN)[None, None],
            position_ids=sees.sum(dim=1)[None] - 1,
            use_cache=False,
        ).logits[0]
        return logits.log_softmax(dim=1)[parents, tokens]


def with_rescorer(lexicon: Lexicon, name: str, words: Sequence[str], folder: Path, log: Progress) -> Lexicon:
    """`name` is a folder, or a model on the hub."""
    log("Exporting the rescorer")
    tokenizer, model = _load(name)
    rescoring = Rescoring(name=Path(name).name, weight=tuning.RESCORING_WEIGHT, sentences=tuning.RESCORED_SENTENCES)
    tokens = _tokens(tokenizer, words, name)
    (folder / rescoring.tokens).write_bytes(msgspec.json.encode(tokens))
    drawn = np.random.default_rng(0).integers(len(words), size=_CHECKED_SHAPE)
    drawn[::2, :2] = drawn[0, :2]  # Some share their beginnings.
    sentences = [tokens.of(tuple(words[index] for index in row)) for row in drawn]
    example = {key: torch.from_numpy(value) for key, value in _tree(sentences[:1]).inputs().items()}
    try:
        graph = export_graph(_TreeReader(model), example, {"tokens": (0,), "parents": (0,), "sees": (0, 1)})
    except torch.onnx.OnnxExporterError as error:
        raise ExportError(f"The rescorer {name} cannot be exported. Use a model built like Llama or GPT-2.") from error
    save_sharing_weights({rescoring.model: _in_8_bits(graph)}, folder, "rescorer.weights")
    error_size = _error(model, folder / rescoring.model, sentences)
    if not error_size <= _TOLERANCE:
        raise ExportError(f"The rescorer differs from PyTorch by {error_size:.2g} a token. Nothing was written.")
    log(f"  It agrees with PyTorch: mean log-probability error {error_size:.2g} (limit {_TOLERANCE:g})")
    margin = lexicon.margin + tuning.RESCORING_LEEWAY
    confidence = msgspec.structs.replace(lexicon.confidence, bias=lexicon.confidence.bias + tuning.RESCORING_BIAS)
    return msgspec.structs.replace(lexicon, rescoring=rescoring, margin=margin, confidence=confidence)


def _load(name: str) -> tuple[Any, Any]:
    try:
        import transformers
    except ImportError as error:
        raise ExportError(missing_extra("--rescorer", error, "train")) from error
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager", trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise ExportError(f"Cannot load {name} as a causal language model: {reason}") from error
    return tokenizer, model.eval()


def _tokens(tokenizer: Any, words: Sequence[str], name: str) -> Tokens:
    def each(texts: Sequence[str]) -> list[list[int]]:
        found: list[list[int]] = tokenizer(list(texts), add_special_tokens=False)["input_ids"]
        return found

    plain = [word.lower() for word in words]
    firsts = each([word.capitalize() for word in plain])
    small = each([f" {word}" for word in plain])
    capital = each([f" {word.capitalize()}" for word in plain])
    table = {}
    for word, first, lower, upper in zip(words, firsts, small, capital, strict=True):
        # The lexicon has no case. A name shows in taking fewer tokens with a capital.
        is_capital = len(upper) < len(lower) or word.lower().partition("'")[0] == "i"
        table[word] = (first, upper if is_capital else lower)
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    whole, *pieces = each(["The end.", "The", " end", "."])
    if start is None or whole != [token for piece in pieces for token in piece]:
        raise ExportError(f"{name} does not tokenize a word at a time. Use a model with a tokenizer like GPT-2's.")
    return Tokens(start=start, stop=pieces[-1], words=table)


def _in_8_bits(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Weights and activations are scaled in small blocks, so that a few large activations do not drown the rest."""
    # Importing it turns on every library's logging, unless the root logger has a handler.
    guard = logging.NullHandler()
    logging.root.addHandler(guard)
    try:
        from onnxruntime.quantization import matmul_nbits_quantizer as quantizing
    finally:
        logging.root.removeHandler(guard)
    quantizing.logger.setLevel(logging.ERROR)
    quantizer = quantizing.MatMulNBitsQuantizer(graph, bits=8, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantized: onnx.ModelProto = quantizer.model.model
    return quantized


def _tree(sentences: Sequence[list[int]]) -> TokenTree:
    tree = TokenTree()
    for tokens in sentences:
        tree.add(tokens)
    return tree


@torch.no_grad()
def _error(model: Any, path: Path, sentences: Sequence[list[int]]) -> float:
    """Against the model as it reads each sentence by itself."""
    tree = _tree(sentences)
    found = tree.costs(np.asarray(CpuGraph(path, threads=usable_cores()).run(tree.inputs())[OUTPUT]))
    rows = [torch.tensor([tokens]) for tokens in sentences]
    expected = [model(row, labels=row).loss.item() for row in rows]
    return float(np.abs(found / [len(tokens) - 1 for tokens in sentences] - expected).mean())
