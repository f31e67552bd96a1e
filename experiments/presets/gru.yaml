# A memory in time. It pays where one scan says little, as when most rays are lost.
network.gru: 32
ppo.unroll: 16
