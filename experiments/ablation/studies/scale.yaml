title: Does a policy trained with 3 agents serve any team?
description: >
  The paper's figure 3. "Ours" adds the goal frame, the scan summary and phantom teammates to the paper's plain policy,
  and trains with the recipe's lidar noise.
  Teammates stop the lidar, as the paper says, unless it is "see-through", as in its authors' code.
  The blinded control is "ours" with every ray lost at test time.
variants:
  - name: ours
    train: &ours {network: {goal_frame: true, scan_summary: true}, aids.phantoms: 44}
  - name: PoPT, plain
    train: &plain
      network: {goal_frame: false, scan_summary: false, scan_detail: false, scan_flatness: false}
      aids: {phantoms: 0, lidar_noise: 0, lidar_dropout: 0}
  - name: ours, see-through
    train: {<<: *ours, task.lidar.sees_agents: false, aids.phantoms: 0}  # it would look through those too
  - name: plain, see-through
    train: {<<: *plain, task.lidar.sees_agents: false}
  - name: ours, blinded
    train: *ours
    test: {lidar.dropout: 1}
    sweeps: false
  - name: teacher
    policy: teacher
  - name: occlusion
    policy: occlusion
sweeps:
  - setting: agents.count
    label: agents
    values: [1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50]
    pictured: [2, 3, 10, 50]
  - setting: agents.capacity
    label: capacity of each of 3 agents (N)
    values: [0.25, 0.5, 0.75, 1, 1.5, 2]
