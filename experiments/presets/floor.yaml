# The studies' recipe on a real floor. Friction rises from zero over the first part of the run (aids.friction_ramp).
base: studies
task: floor
ppo:
  iterations: 400
