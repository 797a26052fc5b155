"""A pretrained object detector from transformers, loaded once in each process."""

from __future__ import annotations

import os
import threading
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from bgs.errors import BgsError, UsageError

DEFAULT = "facebook/detr-resnet-50"
LEAST_SCORE = 0.3
RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_loading = threading.Lock()


class Detections(NamedTuple):
    """The objects that a detector finds in a picture."""

    corners: np.ndarray  # left, top, right, bottom, in the picture's pixels
    scores: np.ndarray
    kinds: np.ndarray  # the detector's own names for its classes


def require_extra() -> None:
    """Raise unless the libraries of `bgs[classify]` are installed."""
    if not all(map(find_spec, ("torch", "transformers", "PIL"))):
        raise BgsError('classifying needs an extra, on every worker: pip install "bgs[classify]"')


def detector_name(given: str | os.PathLike[str]) -> str:
    """A folder as an absolute path, or a name on the hub, which may be given as the address of its page."""
    text = os.fspath(given).strip()
    path = Path(os.path.expanduser(text))
    if text and path.is_dir():
        return str(path.resolve())
    if not text or text.startswith(("/", "~", ".")) or path.exists() or isinstance(given, os.PathLike):
        raise UsageError(f"the detector {text!r} is not a folder")
    return text.removeprefix("https://huggingface.co/").rstrip("/")


def detect(name: str, picture: np.ndarray, crop: np.ndarray, size: tuple[int, int]) -> Detections:
    """What the detector finds in a crop (corners) of an RGB picture, scaled to a width and height."""
    left, top, right, bottom = crop
    shrinking = size[0] < right - left
    view = cv2.resize(
        picture[top:bottom, left:right], size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    )
    with _loading:
        detector = _load(name)
    found = detector.find(view)
    scale = np.tile([(right - left) / size[0], (bottom - top) / size[1]], 2)
    return found._replace(corners=found.corners.clip(0, np.tile(size, 2)) * scale + np.tile(crop[:2], 2))


class Detector:
    """A model in a folder, with its image processor. It runs no code and unpickles nothing from there."""

    def __init__(self, folder: Path) -> None:
        import torch
        from transformers import AutoConfig, AutoImageProcessor, AutoModelForObjectDetection

        if not any(folder.glob("*.safetensors")):
            raise ValueError("it has no weights in safetensors, and no other format is safe to load")
        safely = {"trust_remote_code": False, "local_files_only": True}
        config = AutoConfig.from_pretrained(folder, **safely)
        renamed = _native_resnet(config)
        model, report = AutoModelForObjectDetection.from_pretrained(
            folder,
            config=config,
            key_mapping=renamed,
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
            **safely,
        )
        if report["missing_keys"]:  # which transformers would fill with random numbers
            raise ValueError("its weights are not those of a whole object detector")
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu")
        self._processor = AutoImageProcessor.from_pretrained(folder, **safely)

    def find(self, picture: np.ndarray) -> Detections:
        """The objects in an RGB picture. It is resized only for a model that was trained at one size."""
        import torch

        torch.set_num_threads(1)  # for this thread: the engine shares out the cores
        inputs = self._processor(
            images=[picture],
            do_resize=bool(self._processor.size.get("height")),
            input_data_format="channels_last",
            return_tensors="pt",
        )
        with torch.inference_mode():
            outputs = self._model(**inputs.to(self._model.device))
        [found] = self._processor.post_process_object_detection(
            outputs, threshold=LEAST_SCORE, target_sizes=[picture.shape[:2]]
        )
        kinds = [self._model.config.id2label[number] for number in found["labels"].tolist()]
        return Detections(found["boxes"].cpu().numpy(), found["scores"].cpu().numpy(), np.array(kinds, str))


@lru_cache(maxsize=1)
def _load(name: str) -> Detector:
    require_extra()
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    folder = Path(name) if os.path.isabs(name) else _download(name)
    try:
        if not folder.is_dir():
            raise ValueError("a worker cannot see this folder")
        return Detector(folder)
    except Exception as error:  # each of the libraries has its own
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise UsageError(f"cannot load the detector {name}: {cause}") from None


def _download(name: str) -> Path:
    """Given a name, transformers would ask the hub to convert a model that has no safetensors."""
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise BgsError(
            f"cannot download the detector {name} from the Hugging Face hub ({cause}):"
            " check the name and the network, or give a folder as --detector"
        ) from None


def _native_resnet(config: Any) -> dict[str, str] | None:
    """Swap timm's ResNet for transformers' own, and give the weights' new names. timm needs torchvision."""
    from transformers import ResNetConfig

    old = getattr(config, "backbone_config", None)
    if old is None or old.model_type != "timm_backbone" or old.backbone not in RESNET_DEPTHS:
        return None
    if old.output_stride not in (None, 32):
        return None
    config.backbone_config = ResNetConfig(depths=RESNET_DEPTHS[old.backbone], out_indices=old.out_indices)
    parts = {"downsample.0": "shortcut.convolution", "downsample.1": "shortcut.normalization"}
    names = {}
    for theirs, ours in (("conv", "convolution"), ("bn", "normalization")):
        names[rf"model\.{theirs}1\."] = f"model.embedder.embedder.{ours}."
        parts |= {f"{theirs}{n + 1}": f"layer.{n}.{ours}" for n in range(3)}
    return names | {
        rf"model\.layer{stage + 1}\.(\d+)\.{theirs}\.": rf"model.encoder.stages.{stage}.layers.\1.{ours}."
        for stage in range(4)
        for theirs, ours in parts.items()
    }
