import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from mtdepth import images
from mtdepth.layers import cpu_kernels, resampling
from mtdepth.layers.convolution import DepthwiseConv
from mtdepth.layers.forms import Form, compiled, using
from mtdepth.layers.normalization import BatchNorm
from mtdepth.layers.pooling import ChannelAttention, SpatialPyramidPooling
from mtdepth.layers.transformer import Gelu, LayerNorm
from mtdepth.layers.warp import DisparityWarp, warp


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@given(st.floats(-1.5, 1.5, width=32))
def test_the_warp_is_linear_interpolation_with_zeros_outside(offset):
    row = normal(9)
    expected = np.interp(np.arange(9) + offset * 9, np.arange(-1, 10), np.pad(row, 1))
    warped = DisparityWarp()(row[None, None, :, None], np.full((1, 1, 9, 1), offset, np.float32))
    np.testing.assert_allclose(np.ravel(warped), expected, atol=1e-5)


def test_the_warp_passes_a_gradient_check():
    whole_px = np.random.default_rng(0).integers(-3, 3, (2, 2, 6, 1))
    inputs = [tf.constant(normal(2, 2, 6, 3)), tf.constant((whole_px + 0.4) / 6, tf.float32)]
    for exact, numeric in zip(*tf.test.compute_gradient(warp, inputs), strict=True):
        assert abs(exact).max() > 0.1
        np.testing.assert_allclose(exact, numeric, atol=5e-3)


def test_descent_through_the_warp_recovers_a_known_shift():
    x = np.arange(64, dtype=np.float32)[None, None, :, None]
    left, right, disparity = np.sin((x - 3.25) / 5), np.sin(x / 5), tf.Variable(0.0)
    for _ in range(40):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((warp(right, -disparity * tf.ones_like(x)) - left)[:, :, 8:] ** 2)
        disparity.assign_sub(2e-3 * tape.gradient(loss, disparity))
    assert float(disparity) * 64 == pytest.approx(3.25, abs=0.02)


def test_spp_is_the_input_and_its_maxima_of_5_7_and_9():
    x = normal(11, 13, 2)
    expected = [x, *(cv2.dilate(x, np.ones((size, size))) for size in (5, 7, 9))]
    np.testing.assert_array_equal(SpatialPyramidPooling()(x[None])[0], np.dstack(expected))


def test_channel_attention_follows_equation_1():
    x, layer = normal(4, 5, 6), ChannelAttention()
    result = layer(x[None])[0]
    mixed = np.correlate(x.mean((0, 1)), np.ravel(layer.kernel), "same")
    np.testing.assert_allclose(result, x / (1 + np.exp(-mixed)), atol=1e-6)


@pytest.mark.parametrize("form", Form)
@pytest.mark.parametrize(("method", "flag"), [("bilinear", cv2.INTER_LINEAR), ("nearest", 0)])
def test_upsampling_is_opencvs(method, flag, form):
    x, layer = normal(3, 5, 2), resampling.Upsample(method)
    with using(form):
        result = layer(tf.constant(x[None]))[0]
    np.testing.assert_allclose(result, cv2.resize(x, (10, 6), interpolation=flag), atol=1e-6)


@given(st.integers(1, 300), st.integers(1, 300))
def test_the_graphs_resize_is_trainings(height, width):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    in_graph = resampling.to_network_size(tf.constant(image[None], tf.float32), 32, 64)[0]
    difference = abs(in_graph.numpy() - images.to_network_size(image, 32, 64))
    assert difference.max() <= 1 and difference.mean() < 0.05


@pytest.mark.parametrize("form", [Form.PLAIN, Form.CPU_TRAINING])
def test_the_transformers_norm_and_gelu_are_keras_own_with_their_gradients(form):
    x, results = tf.constant(normal(2, 3, 8)), []
    ours = keras.Sequential([LayerNorm(), Gelu()])
    theirs = keras.layers.LayerNormalization(epsilon=1e-6), keras.layers.Activation("gelu")
    for model in ours, keras.Sequential(list(theirs)):
        model.build(x.shape)
        model.set_weights([normal(8, seed=1), normal(8, seed=2)])
        with tf.GradientTape() as tape, using(form):
            tape.watch(x)
            y = model(x)
        results.append([y, *tape.gradient(y, [x, *model.weights], x)])
    for got, expected in zip(*results, strict=True):
        np.testing.assert_allclose(got, expected, atol=2e-5)


def plain(x, kernel):
    return tf.nn.conv2d(x, kernel, 1, "SAME")


@pytest.mark.parametrize(
    ("shape", "size", "method"),
    [
        ((2, 5, 7, 3), 1, None),
        ((2, 5, 7, 3), 3, None),
        ((1, 5, 7, 3), 3, None),
        ((2, 2, 3, 16), 3, None),
        ((2, 3, 5, 6), 3, "bilinear"),
        ((2, 3, 5, 6), 3, "nearest"),
    ],
)
def test_the_cpu_kernels_keep_the_plain_values_and_gradients(monkeypatch, shape, size, method):
    monkeypatch.setattr(cpu_kernels, "onednn_has", lambda instructions: False)
    x, kernel = tf.constant(normal(*shape)), tf.constant(normal(size, size, shape[3], 4, seed=1))
    results = []
    for fast in False, True:
        with tf.GradientTape() as tape:
            tape.watch([x, kernel])
            if not fast:
                y = plain(resampling.upsample(x, method) if method else x, kernel)
            elif method:
                y = cpu_kernels.upsample_and_convolve(x, kernel, method)
            else:
                y = cpu_kernels.convolve(x, kernel)
        results.append([y, *tape.gradient(y, [x, kernel], tf.constant(normal(*y.shape, seed=2)))])
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("stride", "padding"), [(1, "SAME"), (2, "VALID")])
def test_a_batch_of_one_avoids_conv2d_and_gets_its_values(stride, padding):
    x, kernel = normal(1, 7, 9, 3), tf.constant(normal(3, 3, 3, 4))
    function = tf.function(
        lambda x: cpu_kernels.conv2d(x, kernel, stride, padding), autograph=False
    )
    for batch, form in (1, Form.PLAIN), (None, Form.CPU_INFERENCE):
        with using(form):
            traced = function.get_concrete_function(tf.TensorSpec([batch, 7, 9, 3]))
        assert "Conv2D" not in {op.type for op in traced.graph.get_operations()}
        np.testing.assert_allclose(traced(x), tf.nn.conv2d(x, kernel, stride, padding), atol=1e-5)


@pytest.mark.parametrize("form", Form)
@pytest.mark.parametrize(("batch", "size", "stride"), [(1, 3, 1), (2, 5, 1), (2, 3, 2), (1, 5, 2)])
def test_a_depthwise_convolution_is_opencvs_filter_of_each_channel(form, batch, size, stride):
    x, layer = normal(batch, 6, 9, 3), DepthwiseConv(size, stride)
    with using(form):
        result = layer(tf.constant(x))
    assert result.shape == layer.compute_output_shape(x.shape)
    for image, channel in np.ndindex(batch, 3):
        taps = layer.kernel.numpy()[:, :, 0, channel]
        expected = cv2.filter2D(x[image, ..., channel], -1, taps, borderType=cv2.BORDER_CONSTANT)
        np.testing.assert_allclose(
            result[image, ..., channel], expected[::stride, ::stride], atol=1e-5
        )


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    ("policy", "tolerance"), [("float32", 1e-5), ("mixed_bfloat16", 3e-2), ("mixed_float16", 4e-3)]
)
def test_a_depthwise_convolution_keeps_its_values_and_gradients_in_training(
    policy, tolerance, stride
):
    x = tf.constant(normal(2, 4, 6, 8))

    def results(policy, form, wrap):
        layer = DepthwiseConv(5, stride, dtype=policy)
        layer.build(x.shape)
        layer.set_weights([normal(5, 5, 1, 8, seed=1)])

        def step(x):
            with tf.GradientTape() as tape, using(form):
                tape.watch(x)
                y = layer(x)
            assert y.dtype == layer.compute_dtype
            dy = tf.cast(normal(*y.shape, seed=2), y.dtype)
            return [tf.cast(y, tf.float32), *tape.gradient(y, [x, layer.kernel.value], dy)]

        return wrap(step)(x)

    def graph(function):
        return tf.function(function, autograph=False)

    wanted = results("float32", Form.PLAIN, graph)
    for form, wrap in (Form.PLAIN, graph), (Form.CPU_TRAINING, graph), (Form.PLAIN, compiled):
        for actual, expected in zip(results(policy, form, wrap), wanted, strict=True):
            np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


def test_batch_norm_is_keras():
    x, layer = 3 * normal(4, 8, 8, 2) + 1, BatchNorm()
    expected = keras.layers.BatchNormalization(epsilon=1e-5)(x, training=True)
    np.testing.assert_allclose(layer(x, training=True), expected, atol=1e-5)
    np.testing.assert_allclose(layer.mean, 0.1 * x.mean((0, 1, 2)), atol=1e-5)
