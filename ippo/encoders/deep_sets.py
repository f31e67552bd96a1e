"""Deep Sets (Zaheer et al., 2017), with a network per kind of body as in Neural-Swarm2 (Shi et al., 2022)."""

from torch import Tensor, nn

from ippo.encoders.encoder import CODE, Inputs, SetEncoder
from ippo.models.bodies import BODY_INPUTS, KINDS
from ippo.models.layers import MLP
from ippo.settings import Network


class DeepSets(SetEncoder):
    """A sum over bodies, which no order and no padding can change. The layers after the encoder read the sum."""

    def __init__(self, inputs: Inputs, network: Network) -> None:
        super().__init__(inputs, network)
        self.by_kind = nn.ModuleList(MLP([BODY_INPUTS - KINDS, CODE, CODE], network.activation) for _ in range(KINDS))

    def encode(self, bodies: Tensor) -> Tensor:
        facts, is_kind = bodies[..., :-KINDS], bodies[..., -KINDS:].split(1, -1)
        codes = [network(facts) * mask for network, mask in zip(self.by_kind, is_kind, strict=True)]
        return sum(codes[1:], codes[0]).sum(-2)
