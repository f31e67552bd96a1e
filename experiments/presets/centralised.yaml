# One controller reads the whole team's observations and drives every agent.
network: {actor: central, critic: central}
