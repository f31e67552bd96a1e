# Every agent gets the team's mean reward.
ppo.reward_sharing: 1
