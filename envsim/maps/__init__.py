"""Floor plans and the routes across them. Nothing here imports torch, so a robot can use it too."""
