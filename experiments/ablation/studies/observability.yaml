title: What must an agent observe?
description: >
  The paper's figures 4 and 5. Only the observation differs, so none of our additions to the policy is used.
train:
  network: {goal_frame: false, scan_summary: false, scan_detail: false, scan_flatness: false}
  aids: {phantoms: 0, lidar_noise: 0, lidar_dropout: 0}
variants:
  - name: full state
    train: {task.observation.kind: full_state}
  - name: package state
    train: {task.observation.kind: package_state}
  - name: PoPT, plain
  - name: no goal pose
    train: {task.observation.kind: no_goal}
