"""What `hil compress` and `hil restore` print."""

from pathlib import Path
from typing import Any

import numpy as np

from hil.experiments.constellation.codec import Compressed
from hil.experiments.constellation.compressors import Arrays
from hil.streams import columns

_MOST_LISTED = 20


def compressed(result: Compressed) -> list[str]:
    count, flagged = len(result.codes), np.flatnonzero(result.flagged)
    as_kept = np.where(result.flagged, result.mixture_loglik, result.loglik)
    fewest, most = result.size.min(), result.size.max()
    lines = [
        f"{count} constellation(s) of {fewest}{f' to {most}' * int(most > fewest)} symbols, from"
        f" {len(result.files)} file(s), as {result.model.settings.name}",
        f"Mean log-likelihood of their own symbols: {as_kept.mean():.3f} nats as they are kept,"
        f" {result.mixture_loglik.mean():.3f} from full mixtures",
    ]
    if np.isfinite(result.snr_db).any():
        lines.append(
            f"SNR {np.nanmin(result.snr_db):.1f} to {np.nanmax(result.snr_db):.1f} dB,"
            f" EVM {100 * np.nanmin(result.evm):.1f} to {100 * np.nanmax(result.evm):.1f} %"
        )
    if len(flagged):
        lines.append(
            f"FLAGGED: the model fits {len(flagged)} badly; each is kept as a full mixture"
        )
        listed = [_flag(result, index) for index in flagged[:_MOST_LISTED]]
        lines += columns([(f"{f['file']} #{f['number']}", f["reason"]) for f in listed])
        if len(flagged) > _MOST_LISTED:
            lines.append(f"  and {len(flagged) - _MOST_LISTED} more, which --json lists")
    return [
        *lines,
        f"Written: {result.path}, {result.path.stat().st_size:,} bytes with the model inside",
        "It holds densities only: the symbols are NOT kept and cannot be recovered from it.",
        "The original files are unchanged.",
    ]


def as_json(result: Compressed) -> dict[str, Any]:
    return {
        "out": str(result.path),
        "bytes": result.path.stat().st_size,
        "model": result.model.settings.name,
        "symbols_kept": False,
        "constellations": len(result.codes),
        "own_loglik": float(result.loglik.mean()),
        "mixture_own_loglik": float(result.mixture_loglik.mean()),
        "flagged": [_flag(result, index) for index in np.flatnonzero(result.flagged).tolist()],
    } | {
        name: [None if np.isnan(value) else round(value, 5) for value in values.tolist()]
        for name, values in (("snr_db", result.snr_db), ("evm", result.evm))
    }


def restored(arrays: Arrays, path: Path) -> list[str]:
    count, flagged = len(arrays["flagged"]), arrays["flagged"].sum()
    if "synthetic_symbols" in arrays:
        what = f"{arrays['synthetic_symbols'].shape[1]} SYNTHETIC symbols for each"
    else:
        what = f"the {'image' if 'images' in arrays else 'Gaussian mixture'} of each"
    return [
        f"Written: {path}, {what} of {count} constellation(s); {flagged} from full mixtures",
        "The measured symbols were not kept, and are not in it.",
    ]


def _flag(result: Compressed, index: int) -> dict[str, Any]:
    reason = (
        f"its code loses {result.mixture_loglik[index] - result.loglik[index]:.3g} nats a symbol"
    )
    if not result.recognised[index]:
        reason = "no grid of 16 clusters was found"
    elif result.empty_clusters[index]:
        reason += f"; {result.empty_clusters[index]} empty cluster(s)"
    file = result.source[index]
    number = int(index - np.searchsorted(result.source, file)) + 1
    return {
        "index": int(index),
        "file": str(result.files[file]),
        "number": number,
        "reason": reason,
    }
