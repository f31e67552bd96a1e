# An LSTM reads the nearest bodies, with the nearest last.
task.observation.kind: neighbours
network.encoder: lstm
