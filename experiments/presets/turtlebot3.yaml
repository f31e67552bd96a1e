# The shipped policy for wheeled robots. For another robot, name its task: --task turtlebot4.
task: turtlebot3
stages:
  - {learner: cloning, share: 3}
  - {learner: dagger, share: 97}
mix:
  # Every group has a second box that is not on the map, so that all share one build of the step.
  - {share: 2, task: {agents.count: 4, obstacles: &unmapped {count: 1, size: [0.2, 0.7]}}}
  - {share: 1, task: {agents.count: 7, obstacles: *unmapped}}
network: {hidden: [160, 128], initial_std: 0.2}
ppo: {iterations: 110, num_envs: 512, rollout_steps: 32, epochs: 2, minibatch: 128, learning_rate: 3e-3}
replay: {rollouts: 12, final_std: 0.05}
aids: {phantoms: 0, lidar_noise: 0, lidar_dropout: 0, friction_ramp: 0}
eval_episodes: 200
