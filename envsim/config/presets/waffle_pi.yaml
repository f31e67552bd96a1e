# TurtleBot3 Waffle Pis.
base: turtlebot3
agents: {radius: 0.155, mass: 1.8, capacity: [12, 17], track: 0.288, top_speed: 0.26, turn_rate: 104.3}
lidar: {mount: [-0.065, 0]}
