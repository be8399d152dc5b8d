"""A model's flicker and abs_rel on a folder of frames with depth/, with and without --steady.

Both are measured as mtdepth report measures them. All predictions are held in memory.
"""

from __future__ import annotations

import itertools
import posixpath
import sys
from collections.abc import Iterator, Sequence

from absl import flags as absl_flags
from tabulate import tabulate

from mtdepth.cli.main import run_script
from mtdepth.cli.parsing import define_path
from mtdepth.data.samples import Sample
from mtdepth.evaluation.bench import Bench, open_bench
from mtdepth.evaluation.predicted import Predicted
from mtdepth.evaluation.predictions import Predictor
from mtdepth.evaluation.scoring import ModelScorer
from mtdepth.images import digest
from mtdepth.inference.model import Model, load
from mtdepth.inference.stream import stream
from mtdepth.reporting.measure import _flicker
from mtdepth.reporting.steps import find_steps

COLUMNS = "flicker_median", "flicker_p95", "flicker_labels", "abs_rel"


def define(flags: absl_flags.FlagValues) -> None:
    define_path(flags, "model", "A run folder or an export.", required=True)
    define_path(flags, "data", "A stereo or video folder with depth/.", required=True)


def main(flags: absl_flags.FlagValues) -> None:
    model, bench = load(flags.model), open_bench(None, flags.data)
    steps, table = find_steps(bench.dataset), []
    for name, steady in ("Frame by frame", False), ("--steady", True):
        predictor = _Streamed(model, bench, steady)
        scores = ModelScorer(predictor, bench).run(allow_overlap=True)
        scores |= _flicker(predictor, steps, bench.max_depth_m)
        table.append([name, *map(scores.get, COLUMNS)])
    print(f"{len(steps)} steps\n{tabulate(table, ['', *COLUMNS], 'github', '.4f')}")


class _Streamed(Predictor):
    """It runs each recording from its start, and then gives whichever frames are asked for."""

    def __init__(self, model: Model, bench: Bench, steady: bool) -> None:
        super().__init__(model, bench)
        dataset, self._by_name = self.dataset, dict[str, Predicted]()
        for folder, _ in itertools.groupby(posixpath.dirname(x.name) for x in dataset.samples):
            names = dataset.layout.sequence(dataset.root, folder)
            results = stream(model, map(dataset.read, names), steady, self._viewpoint)
            for name, result in zip(names, results, strict=True):
                self._by_name[name] = self._predicted(result, digest(result.image))

    def stream(self, samples: Sequence[Sample] | None = None) -> Iterator[Predicted]:
        return (self._by_name[sample.name] for sample in samples or self.dataset.samples)


if __name__ == "__main__":
    sys.exit(run_script(__name__, sys.argv[1:]))
