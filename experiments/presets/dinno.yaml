# Each robot keeps its own weights and experience, and agrees on the weights with its neighbours on a line.
network.actor: separate
consensus.graph: line
