# TurtleBot 4s, with the RPLIDAR A1.
base: turtlebot3
agents: {radius: 0.171, mass: 3.9, capacity: [20, 30], track: 0.233, top_speed: 0.31, turn_rate: 108.9}
agents.acceleration: [0.9, 2.5]
lidar: {range: 12, rate: [5, 8], min_range: [0.15, 0.2], mount: [-0.04, 0]}
