# The shipped `generalist`: one policy for any team and any payload on a real floor, learnt from the teacher.
task: {base: floor, agents.count: 5}
stages:
  - {learner: cloning, share: 1}
  - {learner: dagger, share: 99}
mix:
  # Small robots.
  - {share: 1, task: {agents.count: 4}}
  - {share: 1, task: {agents.count: 4, lidar.sees_walls: true}}
  - {share: 1.5, task: {agents.count: 15, arena: [4, 3.2], lidar.sees_walls: true}}
  - {share: 2, task: {agents.count: 50}}
  - {share: 1.5, task: {agents.count: 16, payload: {size: [0.25, 0.4], mass: [8, 12]}}}
  - {share: 1, task: {agents.count: 40, lidar.sees_walls: true}}
  - {share: 2.5, task: {agents.count: 80}}
  - share: 1
    task:
      agents.count: 2
      payload: &any {shape: &shapes [square, rectangle, disc, triangle, L, T], size: [0.2, 0.5]}
      payload.mass: [1, 2]
  - {share: 1.5, task: {agents.count: 6, payload: *any, payload.mass: [2, 6], lidar.sees_walls: true}}
  - {share: 2.5, task: {agents.count: 14, payload: *any, payload.mass: [4, 12]}}
  - share: 1.5
    task:
      agents.count: 5
      # Short faces, which show in few rays.
      payload.shape:
        - polygon: [[1, 0], [0.31, 0.95], [-0.81, 0.59], [-0.81, -0.59], [0.31, -0.95]]
        - polygon: [[1, 0], [0.7, 0.7], [0, 1], [-0.7, 0.7], [-1, 0], [-0.7, -0.7], [0, -1], [0.7, -0.7]]
        - disc
      payload.size: [0.2, 0.4]
  - {share: 1, task: {agents: {count: 5, delay: 1}, lidar: {noise: 0.02, dropout: 0.05}}}
  # Larger robots, with payloads to suit.
  - share: 1.5
    task:
      agents: {count: 6, radius: [0.04, 0.08]}
      payload: {shape: *shapes, size: [0.35, 0.6], mass: [2, 5]}
      lidar: {sees_walls: true, resolution: 0.01}
      arena: [3.5, 5]
  - share: 1.5
    task:
      agents: {count: 5, radius: [0.08, 0.12]}
      payload: {size: [0.4, 0.6]}
      lidar: {sees_walls: true, resolution: 0.001}
  - {share: 1.5, task: {agents: {count: 4, radius: [0.1, 0.15]}, payload: {size: [0.45, 0.7]}}}
  - share: 1.5
    task:
      agents: {count: 5, radius: [0.13, 0.15]}
      payload: {size: [0.5, 0.7]}
      lidar.sees_walls: true
      arena: 3.3
  - share: 1.5
    task:
      agents: {count: 6, radius: [0.09, 0.15]}
      payload: {shape: *shapes, size: [0.5, 0.8], mass: [2, 4]}
      lidar.sees_walls: true
      arena: [4, 3.5]
network: {hidden: [256, 192, 128], absolute_pose: false, scan_detail: true, scan_segments: true, initial_std: 0.2}
ppo: {iterations: 900, num_envs: 1024, rollout_steps: 16, epochs: 3, minibatch: 256, learning_rate: 2e-3}
replay: {rollouts: 8, final_std: 0.05}
aids: {phantoms: 0, lidar_noise: 0.015, lidar_dropout: 0.04, share: 0.5, friction_ramp: 0}
