# A critic that also sees the true state, as the default's does wherever it can.
network.critic: state
