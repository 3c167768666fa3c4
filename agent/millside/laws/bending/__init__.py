"""The law of a hot strip finishing mill: physics turns a predicted crown error into a trim."""
