# Each agent learns an actor and a critic of its own, from its own experience.
network.actor: separate
