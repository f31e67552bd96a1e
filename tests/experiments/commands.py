import shlex

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TINY = shlex.split(
    "--compile false --task.max_steps 6 --eval_episodes 8 --network.hidden 16 "
    "--ppo.iterations 3 --ppo.num_envs 4 --ppo.rollout_steps 8 --ppo.minibatch 16"
)


def events(folder):
    return EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
