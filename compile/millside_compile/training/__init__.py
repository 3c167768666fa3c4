"""From a history table to a scored model. Importing this package loads no learning library."""
