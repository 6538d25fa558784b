"""A small JAX training loop, healthy and stuck."""

import os
import threading

import jax
import jax.numpy as jnp
from protocol import CASE, RUN_SECONDS, repeat_step, wait_for_release

WIDTH = 512
# Other programs share the card. The backend reads this at its first use.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
metrics_lock = threading.Lock()


@jax.jit
def update_weights(weights: jax.Array) -> jax.Array:
    return weights - 0.01 * jax.grad(lambda w: jnp.mean((jnp.tanh(w @ w) - 0.5) ** 2))(weights)


def record_metric(value: jax.Array) -> jax.Array:
    with metrics_lock:
        return value


@jax.jit
def report_mean(weights: jax.Array) -> jax.Array:
    return jax.pure_callback(record_metric, jax.ShapeDtypeStruct((), jnp.float32), weights.mean())


def block_callback(weights: jax.Array) -> None:
    with metrics_lock:
        report_mean(weights).block_until_ready()


def main() -> None:
    weights = jax.device_put(jnp.eye(WIDTH), jax.devices("gpu")[0])

    def run_step() -> None:
        nonlocal weights
        weights = update_weights(weights).block_until_ready()

    report_mean(weights).block_until_ready()
    repeat_step(run_step, 2)
    wait_for_release()
    if CASE == "callback-lock":
        block_callback(weights)
    else:
        repeat_step(run_step, RUN_SECONDS)


main()
