"""Linear policies whose users have weights of their own, around weights that they share."""
