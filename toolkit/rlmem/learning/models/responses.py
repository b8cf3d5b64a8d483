"""The ways in which values become choices or estimates."""

from dataclasses import dataclass, replace

from rlmem.learning.models.parameter import Parameter

SOFTMAX, DYNAMIC_SOFTMAX, GAUSSIAN, REGRESSION = range(4)  # as the trial loop knows them


@dataclass(frozen=True)
class Response:
    """`profiled` names what is solved for exactly, and not searched."""

    code: int
    description: str
    parameters: tuple[Parameter, ...] = ()
    profiled: tuple[str, ...] = ()

    @property
    def chooses(self) -> bool:
        return self.code < GAUSSIAN


_BETA = Parameter("beta", (1e-6, 30), "gamma(2, 3)", unit=-1)
RESPONSES = {
    "softmax": Response(SOFTMAX, "softmax choices", (_BETA,)),
    "dynamic_softmax": Response(
        DYNAMIC_SOFTMAX,
        "softmax choices whose inverse temperature on a block's trial t is theta (t / 10)^c",
        (replace(_BETA, name="theta"), Parameter("c", (-2, 2), "normal(0, 1)")),
    ),
    "gaussian": Response(
        GAUSSIAN, "estimates that are normal around the value", (Parameter("sigma", (1e-4, 1), unit=1),)
    ),
    "regression": Response(
        REGRESSION, "a linear regression of the estimates on the values", (), ("intercept", "slope", "sigma")
    ),
}
