"""The training loop, and the state that a checkpoint holds."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import re
import threading
import time

import numpy as np
import tensorflow as tf

from mtdepth.card import ModelCard
from mtdepth.data.batches import Batches
from mtdepth.errors import UserError, first_few
from mtdepth.models import pretrained
from mtdepth.models.network import build_network, load_matching
from mtdepth.runs import RunFolder
from mtdepth.training import cluster, schedule
from mtdepth.training.monitors import Health, stop_requests
from mtdepth.training.preparation import TrainingData
from mtdepth.training.reporting import Reporter
from mtdepth.training.step import TrainStep

log = logging.getLogger(__name__)

READ_EVERY_S = 0.5  # reading a step's results makes the host wait for the device
SUMMARY_EVERY_S = 5.0
VALIDATIONS = 10
CHECKPOINT_EVERY_S = 30.0, 600.0  # between these, saving is kept to 1% of the time


class Trainer:
    def __init__(self, run: RunFolder, card: ModelCard, data: TrainingData, precision: str) -> None:
        self.folder, self.card, self.data, self.recipe = run, card, data, card.recipe
        self.strategy, gpus = cluster.strategy(), cluster.gpus()
        self.precision = cluster.choose_precision(precision, gpus, self.recipe.encoder)
        replicas = self.strategy.num_replicas_in_sync
        if self.recipe.batch_size % replicas:
            raise UserError(
                f"--batch_size={self.recipe.batch_size} is the total over {replicas} devices. "
                f"Choose a multiple of {replicas}, or hide some with CUDA_VISIBLE_DEVICES."
            )
        with self.strategy.scope():
            self.network = build_network(self.recipe, card.class_count, self.precision)
            self.train_step = TrainStep(
                self.network,
                self.recipe,
                xla=bool(gpus),
                sky=card.classes.sky if card.classes else None,
            )
        self.steps = self.recipe.total_steps(len(data.records))
        self.step = self.resumed_from = 0
        self.switch, self.health = schedule.CrossTaskSwitch(), Health()
        device = gpus[0].get("device_name", "GPU") if gpus else "CPU (no GPU is visible)"
        log.info(
            f"{self.recipe.name}: {self.network.count_params():,} parameters at "
            f"{self.recipe.width}x{self.recipe.height}, {len(data.records):,} samples, "
            f"{self.steps:,} steps, {self.precision}, on {replicas} x {device}."
        )

    @property
    def finished(self) -> bool:
        return self.step == self.steps

    def start(
        self, source: tuple[ModelCard, dict[str, np.ndarray]] | None, encoder_weights: str | None
    ) -> str:
        """Fill the new network from another model or a pretrained encoder. Returns from which."""
        if source is None:
            path = pretrained.find_weights(self.recipe, encoder_weights)
            if path:
                pretrained.fill_encoder(self.network, self.recipe, path)
            return str(path or pretrained.RANDOM)
        card, weights = source
        if (card.classes and card.classes.names) != (self.card.classes and self.card.classes.names):
            weights = {n: x for n, x in weights.items() if not n.startswith("classifier/")}
        before, now = card.recipe.max_disparity, self.recipe.max_disparity
        if card.recipe.depth and self.recipe.depth and before != now:
            # A head gives a share of the maximum, so it would now give other depths.
            weights = {n: x for n, x in weights.items() if not re.match(r"disparity\d*_head/", n)}
            log.info(
                f"--init_from has --max_disparity={before:g}, and this run {now:g}, so the "
                f"disparity head starts afresh. Pass --max_disparity={before:g} to keep it."
            )
        fresh = dict.fromkeys(n.rpartition("/")[0] for n in load_matching(self.network, weights))
        if any(name.startswith("encoder/") for name in fresh):
            raise UserError(
                f"--init_from has another encoder ({card.recipe.encoder}, channels "
                f"{card.recipe.channels:g}). Pass its --recipe ({card.recipe.name}), --encoder "
                "and --channels."
            )
        log.info("Loaded --init_from. Layers that start afresh: %s.", ", ".join(fresh) or "none")
        return "init_from"

    def resume(self) -> None:
        arrays, state = self.folder.restore()
        variables = self.train_step.variables
        wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
        if odd := sorted(
            {n for n, _ in wanted.items() ^ {n: x.shape for n, x in arrays.items()}.items()}
        ):
            raise UserError(
                f"The checkpoint in {self.folder.path} does not fit its recipe.json "
                f"({first_few(odd)}). Restore that file, or choose another --out."
            )
        if state["step"] > self.steps:
            raise UserError(
                f"{self.folder.path} is already at step {state['step']:,}, past the {self.steps:,} "
                "asked for. Ask for more --steps, or choose another --out."
            )
        for name, variable in variables.items():
            variable.assign(arrays.pop(name))
        self.step = self.resumed_from = state["step"]
        self.switch = schedule.CrossTaskSwitch(**state["switch"])
        self.health = Health(**state["health"])
        if state["steps"] != self.steps:
            log.info(
                f"The run {'extends' if state['steps'] < self.steps else 'shortens'} from "
                f"{state['steps']:,} to {self.steps:,} steps. "
                "The schedule is laid over the new length."
            )
        if not self.finished:
            log.info(f"Resuming from step {self.step:,}.")

    def run(self, checkpoint_seconds: float | None) -> None:
        if self.finished:
            log.info(
                f"{self.folder.path} is complete at step {self.step:,}. More --steps extend it."
            )
            # A process killed between its last checkpoint and its status left the two apart.
            if cluster.is_chief() and self.folder.status().get("step") != self.step:
                self._write_status(None)
            return
        with contextlib.ExitStack() as stack:
            asked, reporter = stack.enter_context(stop_requests()), None
            if cluster.is_chief():
                span = range(self.step, self.steps)
                reporter = Reporter(self.folder.logs, self.network, self.card, self.data, span)
                stack.callback(reporter.close)
                self._write_status(None)
            try:
                self._loop(reporter, asked, checkpoint_seconds)
            except (tf.errors.ResourceExhaustedError, MemoryError) as error:
                raise UserError(self._exhausted(error)) from error
            except (
                tf.errors.UnavailableError,
                tf.errors.AbortedError,
                tf.errors.CancelledError,
            ) as error:
                raise UserError(
                    f"Contact with another worker was lost at step {self.step:,}. Start every "
                    "worker again with the same command: the run resumes."
                ) from error

    def _loop(
        self, reporter: Reporter | None, asked: threading.Event, every_s: float | None
    ) -> None:
        recipe, steps = self.recipe, self.steps
        batches = Batches(self.data.store, self.data.records, recipe.batch_size, recipe.seed)
        stream = batches.stream(self.step, steps, self.strategy)
        # Workers must all stop at one step, so each reads the shared verdict of every step.
        read_every_s = READ_EVERY_S if cluster.worker_count() == 1 else 0
        interval_s = CHECKPOINT_EVERY_S[0] if every_s is None else every_s
        read_at = summarised_at = saved_at = time.perf_counter()
        unread = []
        while self.step < steps:
            before = time.perf_counter()
            batch = next(stream)
            waited_s = time.perf_counter() - before
            controls = {
                "rate": schedule.learning_rate(recipe, self.step, steps),
                "averaging_rate": schedule.averaging_rate(recipe, self.step, steps),
                "cross_task_on": self.switch.is_on(recipe, self.step, steps),
                "stop": asked.is_set(),
                "step": self.step % 65521,  # small enough for float32 to average exactly
            }
            unread.append((self.step, self.train_step(batch, controls), waited_s))
            self.step += 1
            now = time.perf_counter()
            validate = self.finished or self.step % max(200, steps // VALIDATIONS) == 0
            due = validate or controls["stop"] or self.step % schedule.window(steps) == 0
            if not (due or now - read_at >= read_every_s or now - saved_at >= interval_s):
                continue
            stop = any([self._observe(*item, reporter) for item in unread])  # noqa: C419
            unread, read_at = [], now
            if self.finished:
                self.health.check(recipe, self.step, strict=self.precision != "float16")
            if reporter:
                save = (
                    self.finished
                    or stop
                    or (now - saved_at >= interval_s and not self.health.suspect)
                )
                if save or validate or now - summarised_at >= SUMMARY_EVERY_S:
                    reporter.summarise(self.step)
                    summarised_at = now
                if save:
                    cost_s, saved_at = self._save(reporter), time.perf_counter()
                    if every_s is None:
                        interval_s = float(np.clip(100 * cost_s, *CHECKPOINT_EVERY_S))
                if validate and not stop:
                    reporter.validate(self.step)
                    if save:
                        self._write_status(reporter)
            if stop and not self.finished:
                raise KeyboardInterrupt(
                    f"Stopped and saved at step {self.step:,}. The same command resumes."
                )

    def _observe(
        self, step: int, results: dict[str, tf.Tensor], waited_s: float, reporter: Reporter | None
    ) -> bool:
        """Take in one step's results. Returns whether any worker was asked to stop."""
        scalars = {name: float(value) for name, value in results.items()}
        if abs(scalars["step"] - step % 65521) > 0.01:
            raise UserError(
                "The workers resumed from different steps. Put --out on a file system that all "
                "of them share."
            )
        self.health.observe(scalars)
        self.health.check(self.recipe, step + 1)
        if "semantic" in scalars:
            self.switch.observe(scalars["semantic"], step, self.steps)
        if reporter:
            reporter.observe(scalars, waited_s)
        return scalars["stop"] > 0

    def _save(self, reporter: Reporter) -> float:
        """Write a checkpoint and the status. Returns the seconds that it took."""
        start = time.perf_counter()
        arrays = {
            name: np.asarray(self.strategy.experimental_local_results(variable)[0].read_value())
            for name, variable in self.train_step.variables.items()
        }
        if broken := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
            raise UserError(
                f"Training diverged: {first_few(broken)} overflowed by step {self.step:,}, and "
                "nothing was saved. Train in a new --out with a lower --learning_rate."
            )
        state = {
            "switch": dataclasses.asdict(self.switch),
            "health": dataclasses.asdict(self.health),
        }
        try:
            self.folder.save(arrays, {"step": self.step, "steps": self.steps, **state})
        except OSError as error:
            raise UserError(
                f"Cannot save step {self.step:,} ({error}). The last good checkpoint is kept. "
                "Free some disk space, and run the same command to resume from it."
            ) from error
        self._write_status(reporter)
        return time.perf_counter() - start

    def _write_status(self, reporter: Reporter | None) -> None:
        status = {"step": self.step, "steps": self.steps, "resumed_from": self.resumed_from}
        switched = (
            {"cross_task_started_at": self.switch.started_at}
            if self.recipe.cross_task != "none"
            else {}
        )
        self.folder.write_status({**status, **switched, **(reporter.latest if reporter else {})})

    def _exhausted(self, error: Exception) -> str:
        if "No space left" in str(error):  # TensorFlow raises one error for memory and for disk
            return f"The disk of {self.folder.path} is full. Free some, and run the command again."
        replicas = self.strategy.num_replicas_in_sync
        smaller = max(1, self.recipe.batch_size // replicas // 2) * replicas
        return (
            f"Out of memory at step {self.step:,} with --batch_size={self.recipe.batch_size}. "
            f"Try --batch_size={smaller}, or a smaller --height and --width."
        )
