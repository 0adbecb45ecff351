"""A choice of compressor, as a protocol or a model file gives it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from hil.experiments.constellation.densities import MIXTURE_NUMBERS
from hil.schema import MisplacedError, Section

ON_IMAGES = ("image-pca", "autoencoder")


class Method(Section):
    method: Literal[
        "log-cholesky-pca", "one-variance", "mixture-pca", "image-pca", "autoencoder"
    ] = "log-cholesky-pca"
    numbers: Annotated[int, Field(ge=1, le=MIXTURE_NUMBERS)] = 3
    bins: Literal[64, 128] = 64
    epochs: Annotated[int, Field(ge=1, le=1000)] = 15
    halves: Literal["none", "zero-shot", "fine-tuned", "from-scratch"] = "none"

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get("bins") in ("64", "128"):
            data = data | {"bins": int(data["bins"])}
        is_one = str(data.get("method")).lower() == "one-variance"
        return data | {"numbers": 1} if is_one else data

    @model_validator(mode="after")
    def _only_networks_learn_from_halves(self) -> Self:
        if self.halves in ("fine-tuned", "from-scratch") and self.method != "autoencoder":
            raise MisplacedError(
                ("halves",), "only the autoencoder trains on halves; use zero-shot"
            )
        return self

    @property
    def on_images(self) -> bool:
        return self.method in ON_IMAGES

    @property
    def name(self) -> str:
        """As in `autoencoder-128 (13, fine-tuned)`."""
        notes = [str(self.numbers)]
        if self.method == "autoencoder" and self.epochs != Method().epochs:
            notes.append(f"{self.epochs} epochs")
        if self.halves != "none":
            notes.append(self.halves)
        return f"{self.method}{f'-{self.bins}' * self.on_images} ({', '.join(notes)})"
