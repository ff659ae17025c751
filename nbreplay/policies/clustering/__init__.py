"""Linear policies that share what they learn among users, replayed in compiled code."""
