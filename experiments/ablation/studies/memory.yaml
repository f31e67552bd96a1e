title: Does a memory help with a short lidar?
description: >
  With a range of 0.5 m, the payload is out of sight at the start. With most rays lost, it also flickers.
train: {task.lidar.range: 0.5}
variants:
  - name: no memory
  - {name: GRU, config: gru}
  - {name: "no memory, rays lost", train: &lossy {task.lidar.dropout: 0.7}}
  - {name: "GRU, rays lost", config: gru, train: *lossy}
