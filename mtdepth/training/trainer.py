"""The training loop."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time
from typing import Any, NamedTuple

import tensorflow as tf

from mtdepth.core import devices
from mtdepth.core.card import ModelCard
from mtdepth.core.runs import RunFolder
from mtdepth.core.runtime import uncollected
from mtdepth.data.batches import Batches
from mtdepth.errors import UserError
from mtdepth.training import cluster, programs, schedule
from mtdepth.training.assembly import build_step
from mtdepth.training.checkpoints import Checkpoints
from mtdepth.training.monitors import Health, stop_requests
from mtdepth.training.preparation import TrainingData
from mtdepth.training.reporting import Reporter
from mtdepth.training.shipped import Shipped
from mtdepth.training.timer import Timer
from mtdepth.training.trust import fit_trust
from mtdepth.training.validation import Validator

log = logging.getLogger(__name__)

READ_EVERY_S = 0.5  # reading a step's results makes the host wait for the device
VALIDATIONS = 10
MIN_STEPS_BETWEEN_VALIDATIONS = 200
# Workers compare their step numbers modulo this prime, which float32 can average exactly.
STEP_MODULUS = 65521
_LOST_CONTACT = tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError


class _Taken(NamedTuple):
    """A step that has been sent to the device."""

    step: int
    results: dict[str, tf.Tensor]
    waited_s: float  # for its batch


class Trainer:
    def __init__(
        self,
        run: RunFolder,
        card: ModelCard,
        data: TrainingData,
        precision: str,
        checkpoint_seconds: float | None,
        xla: bool = True,
    ) -> None:
        self.folder, self.card, self.data, self.recipe = run, card, data, card.recipe
        self.strategy, gpus = cluster.strategy(), devices.gpus()
        self.precision = cluster.choose_precision(precision, gpus, self.recipe.encoder)
        replicas = self.strategy.num_replicas_in_sync
        if self.recipe.batch_size % replicas:
            raise UserError(
                f"--batch_size={self.recipe.batch_size} is the total over {replicas} devices. "
                f"Choose a multiple of {replicas}, or hide some with CUDA_VISIBLE_DEVICES."
            )
        self.train_step = build_step(card, self.precision, xla)
        self.network = self.train_step.network
        self.checkpoints = Checkpoints(run, self.train_step.variables, checkpoint_seconds)
        self.shipped = Shipped(self.network, self.train_step.averages)
        self.validate = Validator(self.shipped, card, data)
        self.steps = self.recipe.total_steps(len(data.records))
        self.step = self.resumed_from = 0
        self.switch, self.health = schedule.CrossTaskSwitch(), Health()
        log.info(
            f"{self.recipe.name}: {self.network.count_params():,} parameters at "
            f"{self.recipe.width}x{self.recipe.height}, {len(data.records):,} samples, "
            f"{self.steps:,} steps, {self.precision}, on {replicas} x {devices.device_name()}."
        )

    @property
    def finished(self) -> bool:
        return self.step == self.steps

    def resume(self) -> None:
        state = self.checkpoints.restore()
        if state["step"] > self.steps:
            raise UserError(
                f"{self.folder.path} is already at step {state['step']:,}, past the {self.steps:,} "
                "asked for. Ask for more --steps, or choose another --out."
            )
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

    def run(self) -> None:
        if self.finished:
            log.info(
                f"{self.folder.path} is complete at step {self.step:,}. More --steps extend it."
            )
            # A process killed between its last checkpoint and its status left the two apart.
            if cluster.is_chief() and self.folder.status().get("step") != self.step:
                self._write_status({})
            return
        with contextlib.ExitStack() as stack:
            reporter = None
            if cluster.is_chief():
                steps = range(self.step, self.steps)
                reporter = Reporter(self.folder.logs, self.recipe.batch_size, steps)
                stack.callback(reporter.close)
                self._write_status({})
            try:
                self._loop(reporter)
            except (tf.errors.ResourceExhaustedError, MemoryError) as error:
                raise UserError(self._exhausted(error)) from error
            except _LOST_CONTACT as error:
                raise UserError(
                    f"Contact with another worker was lost at step {self.step:,}. Start every "
                    "worker again with the same command: the run resumes."
                ) from error

    def _loop(self, reporter: Reporter | None) -> None:
        data, recipe = self.data, self.recipe
        batches = Batches(
            data.pool, data.records, recipe.batch_size, recipe.seed, recipe.rearranges
        )
        stream = batches.stream(self.step, self.steps, cluster.input_strategy())
        # Workers must all stop at one step, so each reads the shared verdict of every step.
        reading = Timer(READ_EVERY_S if cluster.worker_count() == 1 else 0)
        self.checkpoints.timer.restart()
        unread: list[_Taken] = []
        with stop_requests() as stop_request:
            while not self.finished:
                asked_to_stop = stop_request.is_set()
                take = self._take_first_step if self.step == self.resumed_from else self._take_step
                unread.append(take(stream, asked_to_stop))
                if not (asked_to_stop or reading.is_due or self._needs_results()):
                    continue
                stop = self._read(unread, reporter)
                unread.clear()
                reading.restart()
                if reporter:
                    self._record(reporter, stop)
                if stop and not self.finished:
                    raise KeyboardInterrupt(
                        f"Stopped and saved at step {self.step:,}. The same command resumes."
                    )

    def _take_first_step(self, stream: Any, asked_to_stop: bool) -> _Taken:
        """It traces and compiles the step."""
        with uncollected(), programs.cached(self.recipe):
            return self._take_step(stream, asked_to_stop)

    def _take_step(self, stream: Any, asked_to_stop: bool) -> _Taken:
        before = time.perf_counter()
        batch = next(stream)
        waited_s = time.perf_counter() - before
        place = self.recipe, self.step, self.steps
        controls = {
            "rate": schedule.learning_rate(*place),
            "averaging_rate": schedule.averaging_rate(*place),
            "cross_task_on": self.switch.is_on(*place),
            "stop": asked_to_stop,
            "step": self.step % STEP_MODULUS,
        }
        taken = _Taken(self.step, self.train_step(batch, controls), waited_s)
        self.step += 1
        return taken

    @property
    def _validation_is_due(self) -> bool:
        every = max(MIN_STEPS_BETWEEN_VALIDATIONS, self.steps // VALIDATIONS)
        return self.finished or self.step % every == 0

    def _needs_results(self) -> bool:
        window_has_ended = self.step % schedule.window(self.steps) == 0
        return window_has_ended or self._validation_is_due or self.checkpoints.timer.is_due

    def _read(self, unread: list[_Taken], reporter: Reporter | None) -> bool:
        """Take in the steps' results. Returns whether any worker was asked to stop."""
        stop = False
        for step, results, waited_s in unread:
            scalars = {name: float(value) for name, value in results.items()}
            if abs(scalars["step"] - step % STEP_MODULUS) > 0.01:
                raise UserError(
                    "The workers resumed from different steps. Put --out on a file system that "
                    "all of them share."
                )
            self.health.observe(scalars)
            self.health.check(self.recipe, step + 1)
            if "semantic" in scalars:
                self.switch.observe(scalars["semantic"], step, self.steps)
            if reporter:
                reporter.observe(scalars, waited_s)
            stop = stop or scalars["stop"] > 0
        if self.finished:
            self.health.check(self.recipe, self.step, strict=self.precision != "float16")
        return stop

    def _record(self, reporter: Reporter, stop: bool) -> None:
        """The chief's part: log, save and validate, as far as each is due."""
        save = self.finished or stop or (self.checkpoints.timer.is_due and not self.health.suspect)
        validate = self._validation_is_due and not stop
        if save or validate or reporter.timer.is_due:
            reporter.summarise(self.step)
        if save:
            state = {
                "step": self.step,
                "steps": self.steps,
                "switch": dataclasses.asdict(self.switch),
                "health": dataclasses.asdict(self.health),
            }
            self.checkpoints.timer.restart()  # the fit counts as part of saving
            fit_trust(self.shipped, self.validate, self.data)
            self.checkpoints.save(state, self.strategy)
        if validate:
            reporter.show(self.validate(), self.step)
        if save:
            self._write_status(reporter.latest)

    def _write_status(self, latest: dict[str, float]) -> None:
        status: dict[str, Any] = {"step": self.step, "steps": self.steps}
        status["resumed_from"] = self.resumed_from
        if self.recipe.cross_task != "none":
            status["cross_task_started_at"] = self.switch.started_at
        self.folder.write_status(status | latest)

    def _exhausted(self, error: Exception) -> str:
        if "No space left" in str(error):  # TensorFlow raises one error for memory and for disk
            return f"The disk of {self.folder.path} is full. Free some, and run the command again."
        replicas = self.strategy.num_replicas_in_sync
        smaller = max(1, self.recipe.batch_size // replicas // 2) * replicas
        return (
            f"Out of memory at step {self.step:,} with --batch_size={self.recipe.batch_size}. "
            f"Try --batch_size={smaller}, or a smaller --height and --width."
        )
