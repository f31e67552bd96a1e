title: Which method for this task?
description: >
  The standard methods of multi-robot learning, each from its preset, with 3 agents and the same budget.
  The default is PPO with a critic that sees the true state. The centralised controller is tied to its team size.
variants:
  - name: default
  - {name: IPPO, config: ippo}
  - {name: MAPPO, config: mappo}
  - {name: shared reward, config: shared_reward}
  - {name: independent, config: independent}
  - {name: DiNNO, config: dinno}
  - {name: centralised, config: centralised, sweeps: false}
  - {name: LSTM, config: lstm}
  - {name: CNN, config: cnn}
  - {name: Deep Sets, config: deep_sets}
  - {name: GNN, config: gnn}
  - {name: MADDPG, config: maddpg}
  - {name: VDN, config: vdn}
  - {name: DAgger, config: dagger}
sweeps:
  - {setting: agents.count, label: agents, values: [3, 10, 50]}
