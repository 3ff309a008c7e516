from typing import NamedTuple

import numpy as np
import pytest
from support import ON_GPU, assert_same, noise, numbers

import tailrace

jax = pytest.importorskip("jax")
jnp = jax.numpy

if (jax.default_backend() == "gpu") != ON_GPU:
    pytest.skip("JAX is on another back end", allow_module_level=True)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.int8, jnp.bfloat16, jnp.float8_e4m3fn])
def test_each_dtype_each_way(dtype):
    source = noise((6, 10), dtype)
    assert_same(np.asarray(jax.dlpack.from_dlpack(tailrace.to_device(source.T))), source.T)
    assert_same(tailrace.to_host(jax.device_put(source)), source)


def test_jax_shares_the_memory():
    array = tailrace.to_device(numbers(1000))
    first, second = jax.dlpack.from_dlpack(array), jnp.from_dlpack(array)
    assert first.unsafe_buffer_pointer() == second.unsafe_buffer_pointer()


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalar_and_empty_arrays(shape):
    source = numbers(shape)
    assert_same(tailrace.to_device(source, framework="jax"), source)


def test_a_download_waits_for_the_computation():
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 3000, lambda _, y: jnp.roll(y, 1) + 1, x))
    assert (tailrace.to_host(count(jnp.zeros(10_000))) == 3000).all()


def test_an_array_of_jax_is_no_destination():
    with pytest.raises(ValueError, match="read-only"):
        tailrace.copy(jnp.zeros(3), np.ones(3, "f4"))


def test_load_map_and_prefetch():
    tailrace.save("a.safetensors", {"a": jnp.asarray(source := numbers((600, 50)))})
    loaded = tailrace.load("a.safetensors", "jax")["a"]
    assert isinstance(loaded, jax.Array)
    assert_same(tailrace.map(jax.jit(lambda x: x * 2), loaded, chunk_rows=100), source * 2)
    assert_same(tailrace.map(lambda x: x + 1, source, framework="jax", chunk_rows=100), source + 1)
    batches = tailrace.prefetch(np.split(source, 6), framework="jax")
    assert_same(np.asarray(jnp.concatenate([batch * 2 for batch in batches])), source * 2)


class AdamState(NamedTuple):
    count: object
    mu: object


def test_out_replaces_the_arrays_of_an_optimizer_state():
    def state(fill):
        return AdamState(jnp.full((), fill, jnp.int32), {"w": jnp.full(3, fill, jnp.bfloat16)}), ()

    tailrace.save_async("a.safetensors", state(2)).wait()
    live = state(0)
    for loaded in tailrace.load("a.safetensors", out=live), tailrace.load("a.safetensors"):
        assert jax.tree.all(jax.tree.map(lambda a, b: (a == b).all(), loaded, state(2)))
        assert loaded[0].mu["w"].sharding == live[0].mu["w"].sharding
    assert live[0].count == 0
    with pytest.raises(TypeError, match=r"out\[0\]\[0\] has the dtype float32"):
        tailrace.load("a.safetensors", out=(live[0]._replace(count=jnp.zeros(())), ()))
