# Imitation of the scripted teacher, in the states that the student reaches.
learner: dagger
network.initial_std: 0.3
ppo.epochs: 1
