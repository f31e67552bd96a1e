# On a real floor: copy the teacher, mend the copy's mistakes, then let the reward improve on it.
task: floor
stages:
  - {learner: cloning, share: 1}
  - {learner: dagger, share: 7}
  - {learner: ppo, share: 12, learning_rate: 3e-4}
network: {hidden: [128, 128], initial_std: 0.3}
ppo: {iterations: 300, learning_rate: 2e-3, gae_lambda: 0.9, critic_warmup: 0.1, entropy_coefficient: 0}
aids: {phantoms: 0, friction_ramp: 0}
