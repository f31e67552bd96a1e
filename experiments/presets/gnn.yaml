# Deep Sets, and learnt messages between agents within range.
task.observation.kind: neighbours
network.encoder: gnn
