"""An idea to try: agents may use less energy if driving costs them more than pushing does.

popt ablate --code examples/thrift.py --study examples/thrift.yaml
"""

from torch import Tensor

from envsim.terms.transition import Transition
from experiments import register

NEAR = 0.2  # m from the payload's centre


@register.reward()
def driving(step: Transition) -> Tensor:
    """Penalty per unit of force that an agent asks for while it is away from the payload."""
    distance = (step.before.agents.position - step.before.payloads.position).length()  # [agents, envs]
    return -step.actions.length() * (distance > NEAR)
