"""One tiny step on each half of a batch. As a script: both at once, on two devices under XLA."""

import sys

import numpy as np
import tensorflow as tf

from experiments.benchmarks.replay_prepare import step_of, street_batch
from tests.support import tiny

CONTROLS = {"rate": 1e-3, "averaging_rate": 0.25, "cross_task_on": 1.0}


def recipe_of(name):
    return tiny(name, height=32, width=96, batch_size=4)


def halves(recipe):
    batch = street_batch(recipe)
    return [{name: x[rows] for name, x in batch.items()} for rows in (slice(2), slice(2, 4))]


def values_of(step, replica=0):
    local = step.strategy.experimental_local_results
    return {name: local(variable)[replica].numpy() for name, variable in step.variables.items()}


def on_two_devices(name, precision, folder):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy, recipe = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), recipe_of(name)
    with strategy.scope():
        step = step_of(recipe, precision, xla=True)
    parts = halves(recipe)
    batch = strategy.experimental_distribute_values_from_function(
        lambda context: tf.nest.map_structure(tf.constant, parts[context.replica_id_in_sync_group])
    )
    loss = step(batch, CONTROLS)["loss"]
    for replica in 0, 1:
        np.savez(f"{folder}/{replica}.npz", loss=loss, **values_of(step, replica))


if __name__ == "__main__":
    on_two_devices(*sys.argv[1:])
