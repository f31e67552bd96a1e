# What `popt ablate` trains with unless told otherwise. It has a budget of its own, a larger network than the default,
# and a perfect lidar, as the paper has.
base: default
network: {hidden: [128, 128], scan_flatness: true}
ppo: {iterations: 150, minibatch: 1024, learning_rate: 2e-3, gae_lambda: 0.9, entropy_coefficient: 0.01}
aids: {lidar_noise: 0, lidar_dropout: 0}
