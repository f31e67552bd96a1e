title: Does a memory help with a short lidar?
description: >
  With a range of 0.5 m, the payload is out of sight at the start, and teammates often hide it later.
train: {task.lidar.range: 0.5}
variants:
  - name: no memory
  - {name: GRU, config: gru}
