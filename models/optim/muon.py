"""The Muon optimizer, for weights that may be stacked by seed."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

_NEWTON_SCHULZ_STEPS = 5
_A, _B, _C = 3.4445, -4.775, 2.0315  # each step maps a singular value s to A s + B s^3 + C s^5


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of (seeds, rows, columns) towards 1 by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if x.shape[2] > 2 * x.shape[1] and _has_exact_cpu_products(x):
        return _compute_gram_transform(x @ x.mT) @ x
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x


def _compute_gram_transform(gram: Tensor) -> Tensor:
    """Return the product of the iteration's factors, which depend only on the Gram matrix.

    A wide matrix is then multiplied twice instead of ten times: 3x faster at 64 by 1568.
    """
    transform = identity = torch.eye(gram.shape[1], dtype=gram.dtype).expand_as(gram)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C).add_(identity, alpha=_A)
        transform, gram = factor @ transform, factor @ gram @ factor
    return transform


def _has_exact_cpu_products(x: Tensor) -> bool:
    """The Gram form amplifies rounding errors, so it is unstable in bf16 and TF32."""
    precision = torch.backends.mkldnn.matmul.fp32_precision  # type: ignore[attr-defined]
    return x.is_cpu and x.element_size() >= 4 and precision in ("none", "ieee")


def count_step_flops(network: torch.nn.Module) -> int:
    """Return the FLOPs of orthogonalization in one optimizer step."""
    sides = [sorted(p.flatten(1).shape) for p in network.parameters() if p.ndim > 1]
    return sum(_NEWTON_SCHULZ_STEPS * (4 * short**2 * long + 2 * short**3) for short, long in sides)


class Muon(torch.optim.Optimizer):
    """Orthogonalized momentum for matrices and convolution kernels, and AdamW for vectors.

    On a matrix, this equals `torch.optim.Muon(lr=lr, adjust_lr_fn="match_rms_adamw",
    momentum=0.9, weight_decay=0)`, which accepts neither kernels nor stacked weights. Both rules
    use one parameter group and one `state`, so schedulers and checkpoints cover every parameter.
    """

    def __init__(
        self,
        parameters: list[Tensor],
        *,
        lr: float | Tensor,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        eps: float = 1e-7,
        stacked: bool = False,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        options = {"lr": lr, "momentum": momentum, "weight_decay": weight_decay, "eps": eps}
        super().__init__(parameters, options | {"stacked": stacked, "dtype": dtype})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            options = self.defaults | group  # a loaded group may lack keys
            vectors = []
            for parameter in (p for p in group["params"] if p.grad is not None):
                if parameter.ndim - options["stacked"] < 2:
                    vectors.append(parameter)
                else:
                    self._update_matrix(parameter, options)
            self._update_vectors(vectors, options)
        return loss

    def _update_matrix(self, weights: Tensor, options: dict[str, Any]) -> None:
        assert weights.grad is not None
        lr, momentum, state = options["lr"], options["momentum"], self.state[weights]
        if not state:
            state["velocity"] = torch.zeros_like(weights)
        velocity = state["velocity"].lerp_(weights.grad, 1 - momentum)
        update = weights.grad.lerp(velocity, momentum).to(options["dtype"])
        matrices = (update if options["stacked"] else update[None]).flatten(2)
        scale = 0.2 * math.sqrt(max(matrices.shape[1:]))  # matches the RMS of AdamW's update
        direction = orthogonalize(matrices).reshape(weights.shape)
        if options["weight_decay"]:
            weights.mul_(1 - lr * options["weight_decay"])
        if isinstance(lr, Tensor):  # scheduled inside a CUDA graph
            weights.addcmul_(direction, lr, value=-scale)
        else:
            weights.add_(direction, alpha=-lr * scale)

    def _update_vectors(self, vectors: list[Tensor], options: dict[str, Any]) -> None:
        states = [self.state[vector] for vector in vectors]
        for vector, state in zip(vectors, states, strict=True):
            state |= {} if state else create_adam_state(vector, step=0)
            state["step"] = state["step"].to(vector.device)  # `load_state_dict` does not move it
        adamw(
            vectors,
            [vector.grad for vector in vectors],  # type: ignore[misc]
            [state["exp_avg"] for state in states],
            [state["exp_avg_sq"] for state in states],
            [],
            [state["step"] for state in states],
            fused=True,
            amsgrad=False,
            beta1=options["momentum"],
            beta2=0.999,
            lr=options["lr"],
            weight_decay=options["weight_decay"],
            eps=options["eps"],
            maximize=False,
        )


def create_adam_state(parameter: Tensor, step: int) -> dict[str, Tensor]:
    """Return the state that torch's fused Adam keeps for `parameter`, with zero moments."""
    return {
        "step": torch.full((), step, dtype=torch.float32, device=parameter.device),
        "exp_avg": torch.zeros_like(parameter),
        "exp_avg_sq": torch.zeros_like(parameter),
    }
