# The shipped `navigator`: the generalist's recipe among obstacles, which it tells from the payload by ray class.
base: generalist
task:
  base: floor
  agents.count: 5
  obstacles.count: 4
  observation.ray_classes: true
mix:
  - {share: 1, task: {agents.count: 3, obstacles: &some {count: 4, moving: 2}}}
  - {share: 2, task: {agents.count: 5, obstacles: *some}}
  - {share: 2, task: {agents.count: 10, obstacles: *some}}
  - {share: 1, task: {agents.count: 25, obstacles: *some}}
