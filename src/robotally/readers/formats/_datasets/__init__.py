"""Code shared by the readers of robot datasets: LeRobot, Positronic, HDF5, ManiSkill and ROS."""
