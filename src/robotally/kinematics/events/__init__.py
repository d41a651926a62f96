"""Detect grasp events, stalls and phases from the gripper's opening and the hand's position."""
