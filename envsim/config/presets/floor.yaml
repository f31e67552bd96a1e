# A real floor: the payload turns, and dry friction holds it against one agent.
contact_friction: 0.3
agents:
  force_limit: length
payload:
  shape: square
  friction: 0.41666667  # 1.25 N on 3 kg
  turns: true
  angle: [-180, 180]
  x: [-0.5, 0]
  y: [-1, 1]
goal:
  delivered_when: centred
  x: [0.75, 1.2]
  y: [-1, 1]
