"""Encoders: from an agent's own inputs and a masked set of bodies, to one vector."""

from ippo.encoders.cnn import GridCNN
from ippo.encoders.deep_sets import DeepSets
from ippo.encoders.encoder import Encoder
from ippo.encoders.gnn import MessagePassing
from ippo.encoders.lstm import NearestLastLSTM

ENCODERS: dict[str, type[Encoder]] = {
    "none": Encoder,
    "lstm": NearestLastLSTM,
    "cnn": GridCNN,
    "deep_sets": DeepSets,
    "gnn": MessagePassing,
}
