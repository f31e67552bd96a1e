# A critic that sees no more than the actor: one agent's observation.
network.critic: local
