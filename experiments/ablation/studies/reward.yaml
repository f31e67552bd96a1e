title: Which reward terms are needed?
description: >
  The paper's figures 6 and 7. Every variant keeps the energy penalty and the reward for delivery. Their own returns
  are on different scales, so all are scored by the return that the full reward would have given.
variants:
  - name: global only
    train: {task.reward: {goal_shaping: 0, package_shaping: 0}}
  - name: goal shaping
    train: {task.reward.package_shaping: 0}
  - name: package shaping
    train: {task.reward.goal_shaping: 0}
  - name: all terms
