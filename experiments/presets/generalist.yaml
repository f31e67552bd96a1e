# The shipped `generalist`: one policy for any team and any payload on a real floor, learnt from the teacher.
task: {base: floor, agents.count: 5}
stages:
  - {learner: cloning, share: 1}
  - {learner: dagger, share: 99}
mix:
  - {share: 1, task: {agents.count: 4}}
  - {share: 1.5, task: {agents.count: 15}}
  - {share: 3, task: {agents.count: 50}}
  - {share: 2, task: {agents.count: 80}}
  - share: 1
    task:
      agents.count: 2
      payload: &any {shape: [square, rectangle, disc, triangle, L, T], size: [0.2, 0.5]}
      payload.mass: [1, 2]
  - {share: 1.5, task: {agents.count: 6, payload: *any, payload.mass: [2, 6]}}
  - {share: 2, task: {agents.count: 14, payload: *any, payload.mass: [4, 12]}}
  - {share: 1.2, task: {agents: {count: 5, delay: 1}, lidar: {noise: 0.02, dropout: 0.05}}}
network: {hidden: [256, 192, 128], scan_detail: true, initial_std: 0.2}
ppo: {iterations: 1300, num_envs: 1024, rollout_steps: 16, epochs: 1, minibatch: 256, learning_rate: 2e-3}
replay: {rollouts: 4, final_std: 0.05}
aids: {phantoms: 0, lidar_noise: 0, lidar_dropout: 0, friction_ramp: 0}
