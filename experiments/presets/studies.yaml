# What `popt ablate` trains with unless told otherwise: about Table I's 5 M frames, by which the plain policy levels off.
base: default
ppo.iterations: 300
