# What `popt ablate` trains with unless told otherwise: the default recipe, for as long as the plain policy needs.
base: default
ppo.iterations: 150
