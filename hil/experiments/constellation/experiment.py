"""Collect constellations from a link or from files, train a compressor, and score it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hil.backend import Backend
from hil.errors import HilError, InputError, NotMeasuredError
from hil.experiment import Analysis, Arrays, Experiment, Variable, Writable
from hil.experiments.constellation import compressors, network, plots, storage, study
from hil.experiments.constellation.capture import ORIGINS, Capture
from hil.experiments.constellation.codec import MAX_LOSS, fits_badly
from hil.experiments.constellation.collection import (
    MAX_SYMBOLS,
    Collection,
    gather,
    held_for_testing,
)
from hil.experiments.constellation.densities import MIXTURE_NUMBERS, Constellations
from hil.experiments.constellation.files import find_files
from hil.experiments.constellation.frames import empty_clusters, find_frames
from hil.experiments.constellation.method import Method
from hil.experiments.constellation.protocol import ConstellationProtocol
from hil.plotting import Plot
from hil.records import Records
from hil.steps import Key, Stage

if TYPE_CHECKING:
    import xarray

_EACH = ("constellation",)
# What the analysis adds to `hil.load`: each array's dimensions and unit.
_RESULTS = {
    "test": (_EACH, ""),
    "snr": (_EACH, "dB"),
    "evm": (_EACH, "1"),
    "mixture": ((*_EACH, "cluster", "parameter"), "1"),
    "code": ((*_EACH, "number"), "1"),
    "model": (("model",), ""),
    "numbers": (("model",), ""),
    "own_loglik": (("model", *_EACH), "nat"),
    "heldout_loglik": (("model", *_EACH), "nat"),
    "example": (("example",), ""),
    "compressor": (("compressor",), ""),
    "rebuilt_image": (("compressor", "example", "i_bin", "q_bin"), "1"),
}
_PARAMETERS = ("w", "m_I", "m_Q", "S_II", "S_IQ", "S_QQ")


class Constellation(Experiment):
    protocol: ConstellationProtocol
    protocol_type = ConstellationProtocol
    origins: ClassVar[Mapping[Key, str]] = ORIGINS
    analysis_keys = ("compressor", "compare", "split", "subsets")
    input_keys = ("data",)
    ranking = ("heldout_loglik", 1)

    @cached_property
    def capture(self) -> Capture:
        return Capture(self.job, self.protocol.link)

    def read_inputs(self) -> Arrays:
        self.inputs = {}
        if (data := self.protocol.data) is not None:
            with self._blaming("data.source"):
                files = find_files(self.job.path("data.source", name) for name in data.source)
                self.inputs = gather(files, data)
        self._require_trainable()
        return self.inputs

    def preflight(self, backend: Backend) -> None:
        self._require_trainable()
        if self.protocol.data is None:
            super().preflight(backend)

    def stages(self, store: Records) -> Iterator[Stage]:
        return iter(()) if self.protocol.data else self.capture.stages()

    def variables(self, store: Records) -> dict[str, Variable]:
        found = self._collection(store)
        variables = {
            "constellation": Variable(_EACH, np.arange(len(found.run))),
            "distance_km": Variable(_EACH, found.distance_km, "km"),
            "scenario": Variable(_EACH, found.scenario),
            "run": Variable(_EACH, found.run),
            "symbols": Variable((*_EACH, "symbol"), found.symbols, "1"),
            "heldout": Variable((*_EACH, "symbol"), found.heldout, "1"),
        }
        if "test" in self.inputs:
            variables["parameter"] = Variable(("parameter",), np.array(_PARAMETERS))
            for name, (dims, units) in _RESULTS.items():
                # The metrics have these two names.
                shown = name.replace("_loglik", "_scores")
                variables[shown] = Variable(dims, self.inputs[name], units)
        return variables

    def analyze(self, store: Records) -> Analysis:
        found, protocol = self._collection(store), self.protocol
        try:
            test, methods = self._plan(found.scenario, found.run)
        except InputError:
            if any(store.done(stage.name) < stage.count for stage in self.stages(store)):
                raise NotMeasuredError("too few runs are complete to train and test on") from None
            raise
        sample = found.symbols[:: max(len(found.symbols) // 32, 1)]
        if not protocol.data and find_frames(sample, "16qam").recognised.mean() < 0.5:
            raise HilError("the captured symbols show no grid of clusters; raise the link's SNR")
        whole = Constellations(found.symbols)
        training, tested, heldout = whole[~test], whole[test], found.heldout[test]
        if protocol.data:  # half of each file would go to waste
            training = Constellations(np.vstack([training.symbols, found.heldout[~test]]))
        trained: dict[Method, Arrays] = {}
        models = [compressors.fit(training, method, protocol.seed, trained) for method in methods]
        table = [study.score(m, tested, heldout, protocol.subsets, protocol.seed) for m in models]
        main, mixture, size = table[0], study.score_mixtures(tested, heldout), heldout.shape[1]
        images = {bins: study.score_images(tested, heldout, bins) for bins in (64, 128)}
        table = [main, mixture, *table[1:], *(scores for scores, _ in images.values())]

        metrics = study.as_metrics("", main)
        for scores in (mixture, *table):
            metrics |= study.as_metrics(scores.name, scores)
        metrics |= {f"image_{bins}_empty_fraction": empty for bins, (_, empty) in images.items()}
        metrics |= {
            "compression_factor": MIXTURE_NUMBERS / main.numbers,
            "raw_compression_factor": 2 * size / main.numbers,
            "flagged_fraction": float(fits_badly(mixture.own, main.own, size, MAX_LOSS).mean()),
            "training_constellations": int((~test).sum()),
            "test_constellations": int(test.sum()),
        }
        snr, evm = whole.mixtures.snr_db, whole.mixtures.evm
        if self._modulation == "16qam":
            metrics |= {"snr_db": float(snr.mean()), "evm_rms": float(np.sqrt(np.mean(evm**2)))}
            metrics["with_empty_clusters"] = int(np.count_nonzero(empty_clusters(whole.mixtures)))
        ranked = np.flatnonzero(test)[np.argsort(-snr[test])]
        examples = ranked[np.unique([0, len(ranked) // 2, len(ranked) - 1])]
        if self._modulation != "16qam":
            snr = evm = np.full(len(snr), np.nan)
        arrays = study.as_arrays(table, test) | {
            "test": test,
            "snr": snr,
            "evm": evm,
            "mixture": whole.mixtures.parameters,
            "code": models[0].encode(whole),
            "example": examples,
            "compressor": np.array([method.name for method in methods]),
            "rebuilt_image": np.array(
                [study.rebuilt_images(model, whole[examples], protocol.seed) for model in models]
            ),
        }
        details = {
            "scores": study.by_band(table, found.distance_km[test]),
            "symbols": size,
            "test_scenarios": np.unique(found.scenario[test]).tolist(),
        }
        stored = storage.pack(replace(models[0], modulation=self._modulation))
        return Analysis(metrics, arrays | stored, details)

    def files(self, analysis: Analysis) -> dict[str, Writable]:
        model = storage.ModelFile(storage.packed_model(analysis.arrays))
        return {storage.MODEL_FILE: model}

    def summary(self, analysis: Analysis) -> list[str]:
        metrics, details, main = analysis.metrics, analysis.details, self.protocol.compressor
        unit = "scenario" if self.protocol.split.scenario else self._split_by
        which = f" ({details['test_scenarios'][0]})" if unit == "scenario" else ""
        lines = [
            *study.table_lines(details["scores"]),
            f"{main.name} compresses {metrics['compression_factor']:.2f}x against the mixture and"
            f" {metrics['raw_compression_factor']:.0f}x against the symbols.",
            f"It fits {metrics['flagged_fraction']:.1%} of the test set badly. It keeps densities,"
            " from which the symbols cannot be recovered.",
            f"Trained on {metrics['training_constellations']:.0f} constellations"
            f"{' from files' * bool(self.protocol.data)} and tested on"
            f" {metrics['test_constellations']:.0f}, split by {unit}{which}; each has"
            f" {details['symbols']} own and {details['symbols']} held-out symbols.",
            f"Of the held-out symbols, {metrics['image_64_empty_fraction']:.0%} fall in empty"
            f" bins of image-64 and {metrics['image_128_empty_fraction']:.0%} of image-128.",
        ]
        if "snr_db" in metrics:
            lines.append(f"Mean SNR {metrics['snr_db']:.1f} dB, EVM {metrics['evm_rms']:.1%}.")
        if repeats := int(self.inputs.get("repeats", 0)):
            lines.append(f"{repeats} constellation(s) are copies of others, and are left out.")
        if empty := metrics.get("with_empty_clusters"):
            lines.append(f"{empty:.0f} constellation(s) have an empty cluster.")
        if left_out := int(self.inputs.get("left_out", 0)):
            lines.append(f"{left_out} constellation(s) show no grid of clusters, and are left out.")
        return lines

    def plots(self, data: "xarray.Dataset") -> Iterator[Plot]:
        return plots.figures(data)

    @property
    def _modulation(self) -> Any:
        return self.protocol.data.modulation if self.protocol.data else "16qam"

    @property
    def _split_by(self) -> str:
        return str(self.inputs.get("split_by", "run"))

    def _collection(self, store: Records) -> Collection:
        source = self.inputs if self.protocol.data else self.capture.constellations(store)._asdict()
        return Collection(*(source[name] for name in Collection._fields))

    def _plan(
        self, scenario: NDArray[np.str_], run: NDArray[Any]
    ) -> tuple[NDArray[np.bool_], list[Method]]:
        """The test set, and what to train, with the stored compressor first."""
        protocol, main = self.protocol, self.protocol.compressor
        source = "data" if protocol.data else "link.scenarios"
        with self._blaming("split.scenario" if protocol.split.scenario else source):
            test = held_for_testing(scenario, run, protocol.split, self._split_by)
        count = int((~test).sum()) * (2 if protocol.data else 1)
        rivals = study.usual_rivals(main, count) if protocol.compare is None else protocol.compare
        methods: dict[str, Method] = {}
        for method in (main, *rivals):
            methods.setdefault(method.name, method)
            with self._blaming("compressor.numbers" if method is main else "compare"):
                compressors.require_enough(method, count)
        if self._modulation == "other" and not main.on_images:
            message = "mixtures need 16QAM; for another modulation use image-pca or autoencoder"
            raise self.job.protocol_file.error("compressor.method", message)
        return test, list(methods.values())

    def _require_trainable(self) -> None:
        """So that a night's measuring does not end in an analysis that cannot be done."""
        if self.protocol.data:
            scenario, run = self.inputs["scenario"], self.inputs["run"]
        else:
            counts = {name: entry.runs for name, entry in self.capture.scenarios.items()}
            taps = len(self.capture.spans)
            if sum(counts.values()) * taps * self.protocol.link.symbols > MAX_SYMBOLS:
                message = f"these runs would give over {2 * MAX_SYMBOLS:,} symbols; use fewer"
                raise self.job.protocol_file.error("link.scenarios", message)
            scenario = np.repeat(list(counts), list(counts.values())).repeat(taps)
            run = np.concatenate([np.arange(count) for count in counts.values()]).repeat(taps)
        if any(method.method == "autoencoder" for method in self._plan(scenario, run)[1]):
            network.require_jax()

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise self.job.protocol_file.error(key, str(error)) from None
