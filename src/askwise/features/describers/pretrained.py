"""Embeddings of texts and images from a pretrained model, named as on the Hugging Face hub or by its folder."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from askwise.core.errors import InputError
from askwise.core.executor import worker_count
from askwise.core.fingerprint import file_digest
from askwise.core.torch_threads import own_threads
from askwise.features.describers.words import text_identity
from askwise.features.descriptions import Description, digest

_MOST_TOKENS = 256
_SIDE = 224
_IMAGENET = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], dtype=np.float32)


@lru_cache(maxsize=4)
def _loaded(kind: Any, model: str, version: str, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(model, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the encoder {model!r}: {str(error).splitlines()[0]} "
            "Give --encoder a model of the Hugging Face hub, or a folder that holds one."
        ) from error


class _Pretrained:
    width, has_threads = 1, True
    usual_model: ClassVar[str]

    def __init__(self, model: str | None) -> None:
        self.model = self.usual_model if model is None or model == "auto" else model
        self._version = file_digest(Path(self.model)).hex() if Path(self.model).is_dir() else ""
        self.name = f"{type(self).__name__} 1, {self.model} {self._version}"

    def _run(self, **inputs: Any) -> Any:
        # Safetensors hold only numbers, where other weight files can run code.
        network = _loaded(transformers.AutoModel, self.model, self._version, use_safetensors=True).eval()
        if network.main_input_name not in inputs:
            raise InputError(f"The encoder {self.model!r} is not for this kind of column. Use --encoder COLUMN=MODEL.")
        with own_threads(worker_count()), torch.no_grad():
            return network(**inputs)


class Sentences(_Pretrained):
    usual_model, batch = "sentence-transformers/all-MiniLM-L6-v2", 512

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        tokeniser = _loaded(transformers.AutoTokenizer, self.model, self._version)
        vectors, by_length = dict[str, Any](), sorted(cells, key=len)
        for start in range(0, len(cells), 32):
            texts = by_length[start : start + 32]
            tokens = tokeniser(texts, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
            sums = (self._run(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(dim=1)
            vectors |= dict(zip(texts, torch.nn.functional.normalize(sums.float()).numpy(), strict=True))
        return [Description(text_identity(cell), numbers=vectors[cell]) for cell in cells]


class Pictures(_Pretrained):
    usual_model, batch = "facebook/dinov2-small", 16

    def key(self, cell: str) -> bytes:
        try:
            return file_digest(Path(cell)) if Path(cell).is_file() else b""
        except (OSError, ValueError):
            return b""

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        pixels = {cell: found for cell in cells if self.key(cell) and (found := _pixels(cell)) is not None}
        vectors = {}
        if pixels:
            result = self._run(pixel_values=torch.from_numpy(np.stack(list(pixels.values())).transpose(0, 3, 1, 2)))
            hidden = result.last_hidden_state
            pooled = hidden.mean(dim=(2, 3)) if hidden.ndim == 4 else hidden[:, 0]
            vectors = dict(zip(pixels, torch.nn.functional.normalize(pooled.float()).numpy(), strict=True))
        return [
            Description(digest(self.key(cell)), numbers=vectors[cell]) if cell in vectors else Description()
            for cell in cells
        ]


def open_picture(path: str) -> Image.Image | None:
    """Return the image upright and in colour, or None if it cannot be read."""
    try:
        with Image.open(path, formats=["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP"]) as file:
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith(("I", "F")):  # a microscope's 16 bits, which conversion would clip to white
                values = np.asarray(picture, dtype=float)
                picture = Image.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
            return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")).convert(
                "RGB"
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def _pixels(path: str) -> Any:
    if (picture := open_picture(path)) is None:
        return None
    return (np.asarray(picture.resize((_SIDE, _SIDE)), dtype=np.float32) / 255 - _IMAGENET[0]) / _IMAGENET[1]
