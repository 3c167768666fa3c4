"""The office side: tables, training, comparison, reports and the two compilers."""
