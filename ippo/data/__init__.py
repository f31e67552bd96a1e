"""Experience: env groups, rollouts and the replay buffer."""
