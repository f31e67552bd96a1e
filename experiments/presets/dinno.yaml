# Each robot keeps its own weights and experience, and agrees on the weights with its neighbours on a line.
network.actor: separate
consensus.graph: line
ppo: {gae_lambda: 0.9, entropy_coefficient: 0.01}  # its critics are local, so it leans on them less
