title: Does a price on driving save energy?
seeds: 2
episodes: 500
train: {ppo.iterations: 40}
variants:
  - name: paper's reward
  - name: priced driving
    train: {task.reward.driving: 0.3}
