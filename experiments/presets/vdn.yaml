# Q-learning over 8 forces and rest, with the team's value as a sum over agents, from a replay buffer.
learner: vdn
# It learns too slowly from a noisy lidar for the default budget.
network: {forces: 8, initial_std: 1, scan_flatness: true}
aids: {lidar_noise: 0, lidar_dropout: 0}
ppo: {epochs: 3, minibatch: 512, gamma: 0.95, learning_rate: 1e-3, reward_scale: 0.1}
