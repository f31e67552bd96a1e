# The paper to the letter: its Table I, its networks, and none of our additions.
network:
  hidden: [256, 256]
  activation: tanh
  critic: central
  goal_frame: false
  scan_summary: false
  initial_std: 1
ppo:
  iterations: 50
  num_envs: 200       # 200 x 500 = the buffer of 100k team frames
  rollout_steps: 500
  epochs: 5
  minibatch: 256
  learning_rate: 3e-4
  anneal: false
  gamma: 0.99
  gae_lambda: 0.9
  clip: 0.2
  value_coefficient: 0.5
  entropy_coefficient: 1e-4
  max_grad_norm: 1
  reward_scale: 1
aids:
  phantoms: 0
  lidar_noise: 0
  lidar_dropout: 0
  friction_ramp: 0
