# On a real floor: copy the teacher, mend the copy's mistakes, then let the reward improve on it.
base: studies
task: floor
stages:
  - {learner: cloning, share: 1}
  - {learner: dagger, share: 7}
  - {learner: ppo, share: 12, learning_rate: 3e-4}
network.initial_std: 0.3
ppo: {iterations: 300, critic_warmup: 0.1, entropy_coefficient: 0}
aids: {phantoms: 0, friction_ramp: 0}
