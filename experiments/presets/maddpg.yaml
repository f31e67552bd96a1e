# Deterministic actors climb a critic of the team's observations and actions, from a replay buffer.
learner: maddpg
# It learns too slowly from a noisy lidar for the default budget.
network: {initial_std: 0.8, scan_flatness: true}
aids: {lidar_noise: 0, lidar_dropout: 0}
ppo: {epochs: 3, minibatch: 512, gamma: 0.95, learning_rate: 1e-3, reward_scale: 0.1}
