# The default recipe on a real floor. Friction rises from zero over the first part of the run (aids.friction_ramp).
task: floor
ppo.iterations: 400
