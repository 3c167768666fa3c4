"""A simulated plant's year under the agent's own decision code and journal, judged by the plant's truth.

`events` has all that can happen, `site` runs one plant through it, and `figures` scores that beside twins.
"""
