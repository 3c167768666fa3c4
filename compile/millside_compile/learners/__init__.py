"""The models that compile, each library behind one call: a job goes in, and a fitted model comes out."""
