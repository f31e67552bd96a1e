# The shipped `navigator`: the generalist's recipe among obstacles, which it tells from the payload by ray class.
base: generalist
teacher: reactive
task:
  base: floor
  agents.count: 5
  obstacles.count: 4
  observation.ray_classes: true
mix:
  - {share: 2.5, task: {agents.count: 5}}
  - {share: 0.8, task: {agents.count: 5, obstacles: {count: 4, moving: 2}}}
  - {share: 1, task: {agents.count: 2, payload: {size: [0.2, 0.35], mass: [0.5, 2]}}}
  - {share: 2, task: {agents.count: 10, payload: {size: [0.15, 0.3], mass: [2, 9]}}}
  - {share: 1.5, task: {agents.count: 6, payload: {size: [0.3, 0.45], mass: [2, 5]}}}
  - {share: 2, task: {agents.count: 18, payload: {size: [0.25, 0.5], mass: [4, 12]}}}
  - share: 1
    task: {agents.count: 6, payload: {shape: [rectangle, disc, triangle, L, T], size: [0.25, 0.35], mass: [2, 4]}}
  # Larger robots, with payloads to suit. Its inputs leave out the rays that hit walls, so no group needs any.
  - {share: 1.2, task: {agents: {count: 5, radius: [0.05, 0.1]}, payload.size: [0.4, 0.55]}}
  - {share: 1.2, task: {agents: {count: 5, radius: [0.09, 0.12]}, payload.size: [0.45, 0.65]}}
  - {share: 1.2, task: {agents: {count: 5, radius: [0.13, 0.15]}, payload: {size: [0.5, 0.8], mass: [2, 3]}}}
network.scan_segments: false
ppo.iterations: 800
