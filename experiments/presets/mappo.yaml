# A critic that sees the whole team's observations.
network.critic: central
