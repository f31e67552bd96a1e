# A memory in time. It pays where the payload is often out of sight, as with `task.lidar.range: 0.5`.
network.gru: 32
ppo.unroll: 16
