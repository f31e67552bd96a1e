# A critic that also sees the true state.
network.critic: state
