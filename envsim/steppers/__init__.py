"""Ways to run `step.step`: compiled, with some terms left to Python, or under autograd."""
