from envsim.policy import Policy
class OcclusionPusher(Policy): pass
