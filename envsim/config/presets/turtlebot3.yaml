# Six TurtleBot3 Burgers push a box through a building. Another robot needs only the last three sections.
map: generated
max_steps: 2400
drag: 0
contact_friction: 0.3
payload:
  shape: [square, {rectangle: [0.6, 0.52]}, {rectangle: [0.7, 0.52]}, {rectangle: [0.7, 0.45]}]
  size: [0.45, 0.7]
  mass: [3.7, 4.6]
  friction: [3.1, 3.7]  # so it holds 11.5 to 17 N
  turns: true
  angle: [-180, 180]
goal: {radius: 0.25, delivered_when: centred, distance: [1.5, 7]}
localisation: {position_error: [0, 0.03], heading_error: [0, 1.5], odometry_error: [-0.03, 0.03], pickup_error: [0, 0.3]}
agents:
  count: 6
  distance: [0.7, 7]
  drive: twist
  delay: [0.5, 1.5]
  radius: 0.105
  mass: 1
  capacity: [7, 9.5]
  track: 0.16
  top_speed: 0.22
  turn_rate: 162.7
  acceleration: [2.5, 8]
lidar:
  rays: 360
  range: 3.5
  rate: 5
  min_range: [0.1, 0.16]
  mount: [-0.035, 0.035]  # bumpers differ, so the lidar is 70 to 140 mm from the front
  teammate_radius: [0.03, 0.04]
  sees_walls: true
  noise: [0, 0.02]
  dropout: [0, 0.05]
