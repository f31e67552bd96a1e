# The shipped `navigator`: the generalist's recipe among obstacles, which it tells from the payload by ray class.
base: generalist
teacher: reactive
task:
  base: floor
  agents.count: 5
  obstacles.count: 4
  observation.ray_classes: true
mix:
  - {share: 1, task: {agents.count: 3}}
  - {share: 3, task: {agents.count: 5}}
  - {share: 1.5, task: {agents.count: 10}}
  - {share: 1, task: {agents.count: 25}}
  - {share: 1, task: {agents.count: 5, obstacles.moving: 2}}
