# Deep Sets read the nearest bodies, with a network per kind.
task.observation.kind: neighbours
network.encoder: deep_sets
