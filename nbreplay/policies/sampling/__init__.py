"""The one sampler, which turns a policy's choice into an action and probabilities."""
