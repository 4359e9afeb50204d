"""Embeddings of texts and images from a pretrained model, named as on the Hugging Face hub or by its folder."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps

from askwise.core.errors import InputError
from askwise.core.executor import worker_count
from askwise.core.fingerprint import file_digest
from askwise.core.tokenizers import allow_padding, tokenise
from askwise.core.torch_threads import own_threads
from askwise.core.types import Floats
from askwise.features.describers.words import text_identity
from askwise.features.descriptions import Description, digest

_MOST_TOKENS = 256
# For a model that does not say how its images were prepared.
_IMAGENET = {"size": 224, "image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


@lru_cache(maxsize=4)
def _loaded(kind: Any, model: str, version: str, **options: Any) -> Any:
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(model, trust_remote_code=False, **options)
    except ImportError as error:
        raise InputError(f"The encoder {model!r} needs another package: {' '.join(str(error).split())}") from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the encoder {model!r}: {str(error).splitlines()[0]} "
            "Give --encoder a model of the Hugging Face hub, or a folder that holds one."
        ) from error


@lru_cache(maxsize=4)
def _stated_preparation(model: str, version: str) -> dict[str, Any]:
    """Only the settings are read, since an image processor itself would need torchvision."""
    try:
        return dict(transformers.ImageProcessingMixin.get_image_processor_dict(model)[0])
    except OSError:
        return {}


class _Pretrained:
    width, has_threads = 1, True
    usual_model: ClassVar[str]
    input_name: ClassVar[str]
    tower: ClassVar[str]  # this kind's half of a model of both texts and images, such as CLIP

    def __init__(self, model: str | None) -> None:
        self.model = self.usual_model if model is None or model == "auto" else model
        self._version = file_digest(Path(self.model)).hex() if Path(self.model).is_dir() else ""
        # The usual models' embeddings have never changed, so those in a cache stay good.
        self.name = f"{type(self).__name__} {1 if self.model == self.usual_model else 2}, {self.model} {self._version}"

    def _network(self) -> Any:
        # Safetensors hold only numbers, where other weight files can run code.
        whole = _loaded(transformers.AutoModel, self.model, self._version, use_safetensors=True).eval().float()
        if whole.config.is_encoder_decoder and whole.main_input_name == "input_ids":
            whole = whole.get_encoder()
        network = getattr(whole, self.tower, whole)
        if self.input_name not in inspect.signature(network.forward).parameters:
            raise InputError(f"The encoder {self.model!r} is not for this kind of column. Use --encoder COLUMN=MODEL.")
        return network

    def _run(self, network: Any, **inputs: Any) -> Any:
        taken = inspect.signature(network.forward).parameters
        try:
            with own_threads(worker_count()), torch.no_grad():
                return network(**{name: values for name, values in inputs.items() if name in taken})
        except (ValueError, TypeError, RuntimeError, IndexError) as error:
            raise InputError(
                f"The model {self.model!r} does not work as an encoder ({str(error).splitlines()[0]}). "
                f"Give --encoder another, such as {self.usual_model}."
            ) from error


class Sentences(_Pretrained):
    usual_model, batch = "sentence-transformers/all-MiniLM-L6-v2", 512
    input_name, tower = "input_ids", "text_model"

    def key(self, cell: str) -> str:
        return cell

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        network, tokenizer = self._network(), _loaded(transformers.AutoTokenizer, self.model, self._version)
        allow_padding(tokenizer, network.config)
        vectors, by_length = dict[str, Any](), sorted(cells, key=len)
        for start in range(0, len(cells), 32):
            texts = by_length[start : start + 32]
            tokens = tokenise(tokenizer, network.config, texts, _MOST_TOKENS)
            sums = (self._run(network, **tokens).last_hidden_state * tokens["attention_mask"][:, :, None]).sum(dim=1)
            vectors |= dict(zip(texts, torch.nn.functional.normalize(sums).numpy(), strict=True))
        return [Description(text_identity(cell), numbers=vectors[cell]) for cell in cells]


class Pictures(_Pretrained):
    usual_model, batch = "facebook/dinov2-small", 16
    input_name, tower = "pixel_values", "vision_model"

    def key(self, cell: str) -> bytes:
        try:
            return file_digest(Path(cell)) if Path(cell).is_file() else b""
        except (OSError, ValueError):
            return b""

    def __call__(self, cells: Sequence[str]) -> list[Description]:
        network, vectors = self._network(), {}
        prepare = self._preparation(network.config)
        pixels = {cell: prepare(found) for cell in cells if self.key(cell) and (found := open_picture(cell))}
        if pixels:
            batch = torch.from_numpy(np.stack(list(pixels.values())).transpose(0, 3, 1, 2))
            pooled = _pooled(network, self._run(network, pixel_values=batch))
            vectors = dict(zip(pixels, torch.nn.functional.normalize(pooled).numpy(), strict=True))
        return [
            Description(digest(self.key(cell)), numbers=vectors[cell]) if cell in vectors else Description()
            for cell in cells
        ]

    def _preparation(self, config: Any) -> Callable[[Image.Image], Floats]:
        """Give the model the size and the range of colours that it was trained on. Nothing is cropped away."""
        if timm := getattr(config, "pretrained_cfg", None):
            (channels, *size), mean, spread = timm["input_size"], timm["mean"], timm["std"]
        else:
            stated = _IMAGENET | {"size": getattr(config, "image_size", None) or _IMAGENET["size"]}
            stated |= {
                key: own for key, own in _stated_preparation(self.model, self._version).items() if own is not None
            }
            size = _height_and_width(
                stated["crop_size" if stated.get("do_center_crop", True) and "crop_size" in stated else "size"]
            )
            mean, spread = (stated["image_mean"], stated["image_std"]) if stated.get("do_normalize", True) else (0, 1)
            channels = getattr(config, "num_channels", 3)
        mean, spread = (np.array(own, np.float32, ndmin=1)[:channels] for own in (mean, spread))
        return partial(_pixels, size, mean, spread, channels)


def _height_and_width(size: Any) -> Sequence[int]:
    if isinstance(size, dict):
        size = (size["height"], size["width"]) if "height" in size else size.get("shortest_edge", _IMAGENET["size"])
    return (size, size) if isinstance(size, int) else size


def _pooled(network: Any, result: Any) -> torch.Tensor:
    """Take the token that stands for the whole image if there is one, and else the mean over the image."""
    hidden: torch.Tensor = result.last_hidden_state
    if hasattr(network, "timm_model"):  # whose axes come in any order
        return torch.as_tensor(result.pooler_output)
    if hidden.ndim == 4:
        return hidden.mean(dim=(2, 3))
    has_token = any(name.endswith(("cls_token", "class_embedding")) for name, _ in network.named_parameters())
    return hidden[:, 0] if has_token else hidden.mean(dim=1)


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


def _pixels(size: Sequence[int], mean: Floats, spread: Floats, channels: int, picture: Image.Image) -> Floats:
    resized = (picture.convert("L") if channels == 1 else picture).resize((size[1], size[0]))
    return np.asarray((np.atleast_3d(np.asarray(resized, dtype=np.float32)) / 255 - mean) / spread)
