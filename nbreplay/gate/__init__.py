"""The regression gate: is this policy worse than its stored baseline?"""
