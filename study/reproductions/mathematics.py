"""The mathematics of Yuta Fujimori's slides, for one sample at a time, in plain NumPy.

It reads from top to bottom. It shares no code with the engine, so it is also an
independent check of the engine's outputs and gradients.

A layer of units j over inputs i computes u_j = Σ_i w_ji x_i + b_j, and passes on out_j = f(u_j).
Learning moves every weight against the gradient of an error E. All of it rests on one quantity,
a unit's *delta*: δ_j = ∂E/∂u_j.
"""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

Array = np.ndarray
Layer = tuple[Array, Array]  # weights (units, inputs) and biases (units,)


def logistic(u: Array) -> Array:
    return (1 + np.tanh(u / 2)) / 2  # 1 / (1 + e^-u), in a form that cannot overflow


def softmax(u: Array) -> Array:
    powers = np.exp(u - u.max())
    return powers / powers.sum()


# 1. The perceptron: one unit, whose boundary is the line u = 0.
#
# A label y is +1 or -1. The logistic output aims at t = (y + 1) / 2, which is 1 or 0.

PERCEPTRON_DELTAS: dict[str, Callable[[Array, Array], Array]] = {
    # E = (out - t)² / 2. The factor out (1 - out) is the derivative of the logistic function.
    "squared": lambda u, y: (logistic(u) - (y + 1) / 2) * logistic(u) * (1 - logistic(u)),
    # E = -t log(out) - (1 - t) log(1 - out). The logarithm cancels that derivative.
    "cross-entropy": lambda u, y: logistic(u) - (y + 1) / 2,
    # E = max(0, -y u), for a step output: only a point on the wrong side moves the line.
    "hinge": lambda u, y: np.where(y * u <= 0, -y, 0.0),
}


def update_perceptron(w: Array, points: Array, labels: Array, loss: str, lr: float) -> Array:
    """Return the updated weights, bias last: gradient descent on all points, SGD on one."""
    x = np.column_stack([points, np.ones(len(points))])
    return w - lr * PERCEPTRON_DELTAS[loss](x @ w, labels) @ x / len(x)


# 2. Hidden layers, and backpropagation by the delta rule.

# Each activation f, and its derivative f'(u) in terms of out = f(u).
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "sigmoid": (logistic, lambda out: out * (1 - out)),
    "tanh": (np.tanh, lambda out: 1 - out**2),
    "relu": (lambda u: np.maximum(u, 0), lambda out: 1.0 * (out > 0)),
}

# The last layer's deltas, for a target t that is 1 at the right class and 0 elsewhere.
OUTPUT_DELTAS: dict[str, Callable[[Array, Array], Array]] = {
    "squared": lambda u, t: (logistic(u) - t) * logistic(u) * (1 - logistic(u)),
    "cross_entropy": lambda u, t: softmax(u) - t,
}


def forward(layers: Sequence[Layer], x: Array, activation: str) -> tuple[list[Array], Array]:
    """Return each layer's input, and the last layer's pre-activation u."""
    f, _ = ACTIVATIONS[activation]
    inputs = [x]
    for w, b in layers[:-1]:
        inputs.append(f(w @ inputs[-1] + b))
    w, b = layers[-1]
    return inputs, w @ inputs[-1] + b


def backward(
    layers: Sequence[Layer], inputs: Sequence[Array], delta: Array, activation: str
) -> tuple[list[Layer], Array]:
    """Backpropagate the output `delta`; return each layer's gradients and the input's deltas.

    The input's deltas are valid only if that input is itself an activation's output.
    """
    _, derivative = ACTIVATIONS[activation]
    gradients: list[Layer] = []
    for (w, _), out in zip(reversed(layers), reversed(inputs), strict=True):
        gradients.insert(0, (np.outer(delta, out), delta))  # ∂E/∂w_ji = δ_j out_i, ∂E/∂b_j = δ_j
        delta = derivative(out) * (w.T @ delta)  # δ_i = f'(u_i) Σ_j δ_j w_ji
    return gradients, delta


# 3. Convolution is a layer like the others, whose matrix is mostly 0 and repeats a few weights.
#
# A square image is a vector, row after row.


def get_window_indices(side: int, size: int, stride: int) -> Array:
    """Return the pixel indices under each position of a square window: (windows, size²)."""
    pixels = np.arange(side * side).reshape(side, side)
    corners = product(range(0, side - size + 1, stride), repeat=2)
    return np.array([pixels[top : top + size, left : left + size].ravel() for top, left in corners])


def build_weight_indicators(side: int, size: int) -> Array:
    """Return T, (size², units, pixels): T[r, j, i] is 1 where w_ji is the filter's r-th weight."""
    return np.eye(side * side)[get_window_indices(side, size, 1).T]


def build_convolution_matrix(kernel: Array, side: int) -> Array:
    """Return W = Σ_r h_r T_r, where h is the filter. W @ image is the filtered image."""
    return np.tensordot(kernel.ravel(), build_weight_indicators(side, len(kernel)), 1)


def compute_filter_gradient(dense: Array, side: int, size: int) -> Array:
    """Sum the `dense` gradient over every matrix entry that shares a filter weight."""
    return (build_weight_indicators(side, size) * dense).sum((1, 2)).reshape(size, size)


# 4. Max pooling is a matrix too. It depends on the image, and has no parameters.


def build_pooling_matrix(image: Array, side: int, size: int, stride: int) -> Array:
    """Return one-hot rows that select each window's maximum; the transpose backpropagates."""
    indices = get_window_indices(side, size, stride)
    argmax_indices = indices[np.arange(len(indices)), image[indices].argmax(1)]
    return np.eye(side * side)[argmax_indices]
