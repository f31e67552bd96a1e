# A CNN reads the nearest bodies on a grid around the agent.
task.observation.kind: neighbours
network.encoder: cnn
